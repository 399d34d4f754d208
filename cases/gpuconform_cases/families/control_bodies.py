"""A network's layers inside If, Loop and Scan, with their weights in the enclosing graph."""

import onnx

from gpuconform_cases import sweeps
from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import Shape, fixed, uniform

_STATE = (1, 4, 4, 4)
_TYPES = {"f32": "float", "f16": "float16"}
_LAYERS: dict[str, tuple[str, Shape]] = {
    "dense": ("p = MatMul({x}, {w})  {y} = Tanh(p)", (4, 4)),
    "conv": ("p = Conv<pads = [1, 1, 1, 1]>({x}, {w})  {y} = Relu(p)", (4, 4, 3, 3)),
    "pool": ("p = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>({x})  {y} = Add(p, {w})", (4, 1, 1)),
    "norm": ("{y} = LayerNormalization({x}, {w})", (4,)),
    "attention": ("p = MatMul({x}, {w})  q = Softmax(p)  {y} = MatMul(q, {x})", (4, 4, 4)),
    "reduce": (
        "a = Constant<value_ints = [1, 3]>()  p = ReduceMean({x}, a)  q = Sub({x}, p)  {y} = Add(q, {w})",
        (4,),
    ),
    "pieces": (
        "p, q = Split<axis = 2, num_outputs = 2>({x})  r = Mul(p, {w})  {y} = Concat<axis = 2>(q, r)",
        (2, 4),
    ),
    "gather": (
        "i = Constant<value_ints = [3, 0, 0, -2]>()  p = Gather<axis = 1>({x}, i)  {y} = Add(p, {w})",
        (),
    ),
    "reshape": (
        "s = Shape({x})  p = Flatten<axis = 2>({x})  q = MatMul(p, {w})  {y} = Reshape(q, s)",
        (16, 16),
    ),
    "einsum": ('{y} = Einsum<equation = "bcij,cjk->bcik">({x}, {w})', (4, 4, 4)),
    "einsum-rank5": ('{y} = Einsum<equation = "bcij,bcjkl->bcik">({x}, {w})', (1, 4, 4, 4, 2)),
}
"""Nodes that map `x` to a `y` of the same shape, and the shape of their weight `w`."""


@family(
    ["If", "Loop", "Scan"],
    layer=_LAYERS,
    dtype=sweeps.FLOATS,
    bases=[{"const": True}],
    nested=sweeps.FLAGS,
    values=["normal"],
)
def layers(g: Graph, layer: tuple[str, Shape], dtype: str, nested: bool) -> list[Value]:
    """With `nested`, the layer stands in a further If, and so reads values from two graphs up."""
    (nodes, shape), kind = layer, _TYPES[dtype]
    state = f"{kind}{list(_STATE)}"
    start = g.node("Neg", g.input(dtype, _STATE))
    weight, taken = g.input(dtype, shape, uniform(-0.5, 0.5)), g.input("bool", (), fixed(True))
    # The bodies are under test. A provider may leave the iteration itself to the host.
    g.bystanders |= {"Loop", "Scan"}

    def applied(x: str) -> str:
        if not nested:
            return nodes.format(x=x, w=weight, y="next")
        inner = nodes.format(x=x, w=weight, y="u")
        return (
            f"next = If({taken}) <then_branch = used () => ({state} u) {{ {inner} }},"
            f" else_branch = skipped () => ({state} v) {{ v = Identity({x}) }}>"
        )

    parse = onnx.parser.parse_graph
    if g.op == "If":
        then = parse(f"taken () => ({state} next) {{ {applied(start)} }}")
        otherwise = parse(f"other () => ({state} same) {{ same = Identity({start}) }}")
        return g.nodes("If", 1, taken, then_branch=then, else_branch=otherwise)
    if g.op == "Loop":
        body = parse(
            f"body (int64 trip, bool going, {state} last) => (bool again, {state} next)"
            f" {{ again = Identity(going)  {applied('last')} }}"
        )
        return g.nodes("Loop", 1, g.constant(3), taken, start, body=body)
    body = parse(
        f"body ({state} last, {state} item) => ({state} next, {state} seen)"
        f" {{ sum = Add(last, item)  {applied('sum')}  seen = Identity(next) }}"
    )
    return g.nodes("Scan", 2, start, g.input(dtype, (3, *_STATE)), body=body, num_scan_inputs=1)
