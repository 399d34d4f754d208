"""Spells a graph on one line, and reads it back.

    x=input(f32,[2,3],-2,2);k=const(f32,[],[1]);r=Div(k,x);y=Softmax(r,axis=0);out(y)

It is a part of Python's syntax, so that `ast` parses it. Nothing is evaluated.
"""

import ast
import json
import keyword
from typing import Any

from gpuconform_cases.graph import Node
from gpuconform_cases.graphs.sketch import Sketch
from gpuconform_cases.graphs.tensor import Tensor
from gpuconform_cases.values import DTYPES

_OMITTED = "_"
_LARGEST_TENSOR = 1 << 22


def spelt(graph: Sketch) -> str:
    tensors = [f"{name}={_text(tensor)}" for name, tensor in graph.tensors.items()]
    return ";".join([*tensors, *map(_node_text, graph.nodes), f"out({','.join(graph.outputs)})"])


def _node_text(node: Node) -> str:
    inputs, outputs = ([name or _OMITTED for name in names] for names in (node.inputs, node.outputs))
    attributes = [f"{key}={_text(value)}" for key, value in node.attributes.items()]
    return f"{','.join(outputs)}={node.op}({','.join([*inputs, *attributes])})"


def _text(value: Any) -> str:
    match value:
        case Sketch():
            return f"body({json.dumps(spelt(value))})"
        case Tensor():
            numbers = value.span or ([value.listed] if value.listed else [])
            parts = ",".join(map(_text, [value.dtype, value.extents, *numbers]))
            return f"{'const' if value.is_constant else 'input'}({parts})"
        case list() | tuple():
            return f"[{','.join(map(_text, value))}]"
        case str():
            return value if value.isidentifier() and not keyword.iskeyword(value) else json.dumps(value)
    return repr(value)


def parsed(text: str, opset: int) -> Sketch:
    """Raises SyntaxError or ValueError."""
    tensors, nodes = {}, []
    outputs: tuple[str, ...] = ()
    for statement in ast.parse(text).body:
        match statement:
            case ast.Expr(ast.Call(ast.Name("out"), names)):
                outputs = _names(names)
            case ast.Assign([ast.Name(name)], ast.Call(ast.Name("input" | "const")) as call):
                tensors[name] = _value(call, opset)
            case ast.Assign([target], ast.Call(op, inputs, keywords)):
                attributes = {str(given.arg): _value(given.value, opset) for given in keywords}
                results = _names(target.elts if isinstance(target, ast.Tuple) else [target])
                nodes.append(Node(ast.unparse(op), _names(inputs), results, attributes))
            case _:
                raise ValueError(f"{ast.unparse(statement)} is neither a tensor, a node nor out(...)")
    if not (nodes and outputs):
        raise ValueError("it needs a node, and out(...)")
    return Sketch(opset, tensors, tuple(nodes), outputs)


def _names(given: list[ast.expr]) -> tuple[str, ...]:
    names = list(map(ast.unparse, given))
    if wrong := [name for name in names if not name.isidentifier()]:
        raise ValueError(f"{wrong[0]} is not the name of a value")
    return tuple("" if name == _OMITTED else name for name in names)


def _value(given: ast.expr, opset: int) -> Any:
    match given:
        case ast.Name(word):
            return word
        case ast.List(items):
            return [_value(item, opset) for item in items]
        case ast.Call(ast.Name("body"), [ast.Constant(str(text))]):
            return parsed(text, opset)
        case ast.Call(ast.Name("input" | "const" as role), arguments):
            return _tensor([_value(argument, opset) for argument in arguments], is_constant=role == "const")
    try:
        return ast.literal_eval(given)
    except ValueError:
        raise ValueError(f"{ast.unparse(given)} is not a number, a word or a list") from None


def _tensor(arguments: list[Any], *, is_constant: bool) -> Tensor:
    match arguments:
        case [str(dtype), list(extents), list(listed)]:
            tensor = Tensor(dtype, tuple(extents), tuple(listed), (), is_constant)
        case [str(dtype), list(extents), *span] if len(span) in (0, 2):
            tensor = Tensor(dtype, tuple(extents), (), tuple(span), is_constant)
        case _:
            raise ValueError("a tensor takes a type, a shape, and either [values] or the least and greatest")
    if tensor.dtype not in DTYPES:
        raise ValueError(f"{tensor.dtype} is not among {', '.join(DTYPES)}")
    if not all(isinstance(extent, int) for extent in tensor.extents) or tensor.size > _LARGEST_TENSOR:
        raise ValueError(f"{extents} is not a shape of at most {_LARGEST_TENSOR} elements")
    if len(tensor.listed) not in (0, 1, tensor.size):
        raise ValueError(f"a tensor of shape {extents} takes one value, or {tensor.size}")
    return tensor
