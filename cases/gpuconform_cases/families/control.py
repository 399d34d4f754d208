"""Control flow. The subgraphs read values of the enclosing graph."""

import onnx

from gpuconform_cases import sweeps
from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import Shape, choice, fixed

_TYPES = {"f32": "float", "f16": "float16", "i32": "int32"}
# Sums and products of a few of these are exact.
_SMALL = choice([-2, -1, 1, 2, 3])

_BRANCHES = {
    "computed": "r = Sub({a}, {b})",
    "passed": "r = Identity({a})",
    "doubled": "r = Concat<axis = 0>({a}, {b})",
    "chained": "s = Mul({a}, {b})  t = Transpose(s)  r = Add(t, t)",
    "constant": "s = Constant<value = {T} {{3}}>()  r = Mul({b}, s)",
    "nested": "r = If({flag}) <then_branch = inner () => ({T}[] p) {{ p = Add({a}, {b}) }},"
    " else_branch = other () => ({T}[] q) {{ q = Mul({a}, {a}) }}>",
}


@family(
    "If",
    bases=[{"condition": "true"}],
    dtype=list(_TYPES),
    shape=[(2, 4), (5,), (0, 4), (33, 68)],
    branch=list(_BRANCHES),
    condition=["drawn", "true", "false", "computed", "vector"],
    outputs=[1, 2],
    opset=[21, 11, 25],
)
def branches(g: Graph, dtype: str, shape: Shape, branch: str, condition: str, outputs: int) -> list[Value]:
    a, given = g.input(dtype, shape, _SMALL), g.input(dtype, shape, _SMALL)
    b = g.node("Add", given, a)
    if condition == "computed":
        flag = g.node("Less", g.input("f32", ()), g.input("f32", ()))
    else:
        known = fixed(condition == "true") if condition in ("true", "false") else None
        flag = g.input("bool", (1,) * (condition == "vector"), known)
    kind = _TYPES[dtype]

    def subgraph(nodes: str) -> onnx.GraphProto:
        results = [f"{kind}[] r", f"{kind}[] again"][:outputs]
        again = f"again = Identity({b})" * (outputs - 1)
        body = nodes.format(a=a, b=b, flag=flag, T=kind)
        return onnx.parser.parse_graph(f"branch () => ({', '.join(results)}) {{ {body}  {again} }}")

    then, otherwise = subgraph(_BRANCHES[branch]), subgraph("r = Mul({a}, {b})")
    results = g.nodes("If", outputs, flag, then_branch=then, else_branch=otherwise)
    return [*results, g.node("Sub", b, a)]


@family("Loop", dtype=["f32", "i32"], width=[4, 1, 5], trips=[3, 0, 1, 9, None], stop=[6, 1])
def accumulate(g: Graph, dtype: str, width: int, trips: int | None, stop: int) -> list[Value]:
    start, step = g.input(dtype, [width], _SMALL), g.input(dtype, [width], _SMALL)
    row = f"{_TYPES[dtype]}[{width}]"
    body = onnx.parser.parse_graph(
        f"""body (int64 trip, bool going, {row} sum) => (bool again, {row} next, {row} seen) {{
            again = Less(trip, {g.constant(stop)})  next = Add(sum, {step})  seen = Identity(sum)
        }}"""
    )
    limit = None if trips is None else g.constant(trips)
    return g.nodes("Loop", 2, limit, g.constant(True, "bool"), start, body=body)


@family(
    "Scan",
    dtype=["f32", "i32"],
    bases=[{"length": 5}],
    length=[3, 1, 5, 9],
    input_axis=[0, 1, -1],
    output_axis=[0, 1],
    backwards=["neither", "input", "output"],
    shifted=sweeps.FLAGS,
)
def running(
    g: Graph, dtype: str, length: int, input_axis: int, output_axis: int, backwards: str, shifted: bool
) -> list[Value]:
    start = g.input(dtype, [5], _SMALL)
    rows = g.input(dtype, (5, length) if input_axis else (length, 5), _SMALL)
    row = f"{_TYPES[dtype]}[5]"
    seen = f"Sub(next, {start})" if shifted else "Identity(next)"
    body = (
        f"body ({row} sum, {row} item) => ({row} next, {row} seen) {{ next = Add(sum, item)  seen = {seen} }}"
    )
    return g.nodes(
        "Scan",
        2,
        start,
        rows,
        body=onnx.parser.parse_graph(body),
        num_scan_inputs=1,
        scan_input_axes=[input_axis],
        scan_output_axes=[output_axis],
        scan_input_directions=[int(backwards == "input")],
        scan_output_directions=[int(backwards == "output")],
    )
