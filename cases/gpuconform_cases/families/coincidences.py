"""Extents that fit more than one reading of an attribute, so that no shape check gives a wrong one away."""

from gpuconform_cases.family import family
from gpuconform_cases.graph import MS, Graph, Value
from gpuconform_cases.values import choice, distinct, uniform


@family("QuantizeLinear", axis=[0, 1], domain={"standard": "", "contrib": MS}, values=["normal"])
def square(g: Graph, axis: int, domain: str) -> Value:
    scale, zero = g.input("f32", [5], choice([1, 0.25, 0.125])), g.input("u8", [5], uniform(100, 150))
    return g.node(domain + g.op, g.input("f32", (5, 5)), scale, zero, axis=axis)


@family("GroupNorm", channels_last=[0, 1], values=["normal"], const=[False])
def cube(g: Graph, channels_last: int) -> Value:
    inputs = g.input("f32", (2, 4, 4, 4)), g.input("f32", [4], uniform(0.5, 2)), g.input("f32", [4])
    return g.node(MS + g.op, *inputs, groups=2, activation=0, channels_last=channels_last)


@family("CausalConvWithState", channels_last=[1, None], values=["normal"])
def square_signal(g: Graph, channels_last: int | None) -> list[Value]:
    inputs = g.input("f32", (2, 4, 4)), g.input("f32", (4, 1, 3))
    return g.nodes(MS + g.op, 2, *inputs, channels_last=channels_last)


@family("Col2Im", dilation=[2, 1], values=["normal"])
def same_count(g: Graph, dilation: int) -> Value:
    """The stride leaves two positions on each axis at either dilation."""
    shapes = g.constant([7, 7]), g.constant([2, 2])
    return g.node(g.op, g.input("f32", (1, 8, 4)), *shapes, strides=[3, 3], dilations=[dilation] * 2)


@family("MaxUnpool", stride=[2, 1], values=["normal"])
def low_indices(g: Graph, stride: int) -> Value:
    x, indices = g.input("f32", (1, 1, 3, 3)), g.input("i64", (1, 1, 3, 3), distinct)
    return g.node(g.op, x, indices, kernel_shape=[2, 2], strides=[stride] * 2)


@family("Reshape", allowzero=[1, 0], values=["normal"])
def two_zeros(g: Graph, allowzero: int) -> Value:
    return g.node(g.op, g.input("f32", (3, 0)), g.constant([0, 0]), allowzero=allowzero)
