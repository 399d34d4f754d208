"""Evaluates names, types and expressions, for all lanes at once."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gpuconform_wgsl import functions, matrices, operators, subgroups, synchronization, syntax, types
from gpuconform_wgsl.errors import InvalidShader, Unsupported
from gpuconform_wgsl.machine import Machine, Memory
from gpuconform_wgsl.references import LocalReference, MemoryReference, Pointer, Reference
from gpuconform_wgsl.types import Type
from gpuconform_wgsl.values import (
    ABSTRACT_INT,
    SCALARS,
    SUFFIXES,
    U32,
    Array,
    Mask,
    Value,
    common_dtype,
    concrete,
    reinterpret,
)

_SHAPED = re.compile(r"(?:vec|mat([234])x)([234])([iufh]?)")
_COMPONENTS = {letter: np.array([place % 4]) for place, letter in enumerate("xyzwrgba")}
_COLLECTIVE = synchronization.FUNCTIONS | subgroups.FUNCTIONS


def narrow(lanes: Mask, condition: Mask) -> Mask | None:
    """The lanes in which the condition holds, or None. If it holds in all, the result is the same object."""
    if len(condition) == 1:
        return lanes if condition[0] else None
    kept = lanes & condition
    count = np.count_nonzero(kept)
    return None if not count else lanes if count == np.count_nonzero(lanes) else kept


class Evaluator:
    def __init__(
        self,
        module: syntax.Module,
        machine: Machine,
        bound: Mapping[str, Memory],
        overrides: Mapping[str, float],
    ) -> None:
        self.module, self.machine, self._bound, self._overrides = module, machine, bound, overrides
        self.scope: dict[str, Value] = {}
        """The names of the running function: a reference for each `var`, and else a value."""
        self.builtins_called: set[str] = set()
        self._globals: dict[str, Value] = {}
        self._types: dict[syntax.Node, Type] = {}
        self._callees: dict[syntax.Name, Callable[..., Value]] = {}
        self._by_node: dict[type, Callable[[Any], Value]] = {
            syntax.Literal: lambda literal: literal.value,
            syntax.Name: self._name,
            syntax.Index: self._index,
            syntax.Component: self._component,
            syntax.Unary: self._unary,
            syntax.Binary: self._binary,
            syntax.Call: self._call,
        }

    def call_function(self, function: syntax.Function, *arguments: Value) -> Value:
        raise NotImplementedError

    def place(self, expression: syntax.Expression) -> Value:
        """The reference that the expression names, or else its value."""
        return self._by_node[type(expression)](expression)

    def value(self, expression: syntax.Expression) -> Value:
        found = self._by_node[type(expression)](expression)
        return found.load(self.machine) if isinstance(found, Reference) else found

    def integer(self, expression: syntax.Expression) -> int:
        return int(self.value(expression)[0])

    # Names

    def declare(self, declaration: syntax.Declaration, owners: Mask, given: Array | None = None) -> Value:
        declared = declaration.type and self.type(declaration.type)
        value = self.value(declaration.initializer) if declaration.initializer else None
        if given is not None:
            value = given.astype((declared.zero if declared else concrete(value)).dtype)
        if declared:
            value = declared.zero if value is None else declared.accept(value)
        elif declaration.keyword != "const":
            value = concrete(value)
        return (
            LocalReference.holding(declaration.name, value, owners) if declaration.keyword == "var" else value
        )

    def _name(self, node: syntax.Name) -> Value:
        if (found := self.scope.get(node.name)) is not None:
            return found
        if node.name not in self._globals:
            declaration = self.module.declarations.get(node.name)
            if not isinstance(declaration, syntax.Declaration):
                raise InvalidShader(f"line {self.machine.line}: `{node.name}` is not declared")
            self._globals[node.name] = self._at_module_scope(self._global, declaration)
        return self._globals[node.name]

    def _at_module_scope(self, evaluate: Callable[[Any], Any], node: syntax.Node) -> Any:
        scope, self.scope = self.scope, {}
        result = evaluate(node)
        self.scope = scope
        return result

    def _global(self, declaration: syntax.Declaration) -> Value:
        name, lanes = declaration.name, self.machine.lanes
        if declaration.keyword == "override":
            key = (
                str(self.integer(declaration.attributes["id"][0])) if "id" in declaration.attributes else name
            )
            if key in self._overrides:
                return self.declare(declaration, lanes.everyone, np.array([self._overrides[key]]))
            if not declaration.initializer:
                raise InvalidShader(f"the override `{name}` has no value")
        if not declaration.type or declaration.template[:1] in ((), ("private",)):
            return self.declare(declaration, lanes.everyone)
        declared = self.type(declaration.type)
        if declaration.template[0] == "workgroup":
            size = types.round_up(declared.size, 16)
            memory = Memory(
                name, "workgroup", np.zeros(size * len(lanes.workgroups), np.uint8), is_writable=True
            )
            return MemoryReference(
                name, memory, declared, lanes.workgroup * size if len(lanes.workgroups) > 1 else 0
            )
        if name not in self._bound:
            raise InvalidShader(f"no buffer is bound to `{name}`")
        if len(self._bound[name].data) < declared.size:
            raise InvalidShader(f"the buffer of `{name}` is smaller than its type, of {declared.size} bytes")
        reference = MemoryReference(name, self._bound[name], declared)
        return reference.load(self.machine) if declaration.template[0] == "uniform" else reference

    # Types

    def type(self, node: syntax.Expression) -> Type:
        if node not in self._types:
            assert isinstance(node, syntax.Name)
            self._types[node] = self._resolve_type(node)
        return self._types[node]

    def _resolve_type(self, node: syntax.Name) -> Type:
        name, template = node.name, node.template
        if declaration := self.module.declarations.get(name):
            if declaration not in self._types:
                self._types[declaration] = self._at_module_scope(self._declared_type, declaration)
            return self._types[declaration]
        if name in SCALARS:
            return types.scalar(SCALARS[name])
        if shaped := _SHAPED.fullmatch(name):
            element = self.type(template[0]) if template else types.scalar(SUFFIXES[shaped[3]])
            return types.shaped(element, _extents(shaped))
        match name, template:
            case "array", (element_type, *count):
                return types.array(self.type(element_type), self.integer(count[0]) if count else 0)
            case "atomic", (element_type,):
                return self.type(element_type)
            case "ptr", _:
                return types.POINTER
            case "subgroup_matrix_left" | "subgroup_matrix_right" | "subgroup_matrix_result", (
                part,
                *extents,
            ):
                return types.SubgroupMatrixType(0, 0, self.type(part).zero.dtype, *map(self.integer, extents))
        raise Unsupported(f"line {self.machine.line}: `{name}` is not known to the simulator")

    def _declared_type(self, declaration: syntax.Alias | syntax.Structure) -> Type:
        if isinstance(declaration, syntax.Alias):
            return self.type(declaration.type)
        members = []
        for member in declaration.members:
            declared, stated = (
                self.type(member.type),
                {key: self.integer(x[0]) for key, x in member.attributes.items() if key in ("size", "align")},
            )
            size, align = stated.get("size", declared.size), stated.get("align", declared.align)
            members.append((member.name, declared, size, align))
        return types.struct(members)

    # Expressions

    def _index(self, node: syntax.Index) -> Value:
        base, index = _dereferenced(self.place(node.base)), self.value(node.index)
        if isinstance(base, Reference):
            return base.element(index)
        if len(index) == 1 and isinstance(base, np.ndarray) and 0 <= (position := int(index[0])) < len(base):
            return base[position]
        return LocalReference.holding(_root(node), base, self.machine.active).element(index)

    def _component(self, node: syntax.Component) -> Value:
        base = _dereferenced(self.place(node.base))
        if isinstance(base, dict):
            return base[node.name]
        if isinstance(base, Reference):
            if member := base.member(node.name):
                return member
            if len(node.name) == 1:
                return base.element(_COMPONENTS[node.name])
            base = base.load(self.machine)
        places = [_COMPONENTS[letter][0] for letter in node.name]
        return base[places if len(places) > 1 else places[0]]

    def _unary(self, node: syntax.Unary) -> Value:
        if node.operator == "&":
            return Pointer(self.place(node.operand))
        operand = self.value(node.operand)
        return operand.reference if node.operator == "*" else operators.UNARY[node.operator](operand)

    def _binary(self, node: syntax.Binary) -> Value:
        left = self.value(node.left)
        if node.operator not in ("&&", "||"):
            return operators.binary(node.operator, left, self.value(node.right))
        active = self.machine.active
        undecided = narrow(active, left if node.operator == "&&" else ~left)
        if undecided is None:
            return left
        self.machine.active = undecided
        right = self.value(node.right)
        self.machine.active = active
        return left & right if node.operator == "&&" else left | right

    def _call(self, node: syntax.Call) -> Value:
        if node.callee not in self._callees:
            self._callees[node.callee] = self._callee(node)
        return self._callees[node.callee](*map(self.value, node.arguments))

    def _callee(self, call: syntax.Call) -> Callable[..., Value]:
        name, template = call.callee.name, call.callee.template
        declaration = self.module.declarations.get(name)
        if isinstance(declaration, syntax.Function):
            return functools.partial(self.call_function, declaration)
        if not declaration and (builtin := self._builtin(name, template)):
            self.builtins_called.add(name)
            return builtin
        constructed = self.type(call.callee)
        return constructed.construct if call.arguments else lambda: constructed.zero

    def _builtin(self, name: str, template: Sequence[syntax.Expression]) -> Callable[..., Value] | None:
        if name in _COLLECTIVE:
            return functools.partial(_COLLECTIVE[name], self.machine)
        if name in matrices.FUNCTIONS:
            given = [
                word if (word := _root(part)) in matrices.ORDERS else self.type(part) for part in template
            ]
            return functools.partial(matrices.FUNCTIONS[name], given, self.machine)
        if name == "bitcast":
            dtype = self.type(template[0]).zero.dtype
            return lambda x: reinterpret(x.astype(U32) if x.dtype == ABSTRACT_INT else concrete(x), dtype)
        if template:
            return None
        if (shaped := _SHAPED.fullmatch(name)) and not shaped[3]:
            return functools.partial(_construct_inferred, _extents(shaped))
        return functions.FUNCTIONS.get(name)


def _extents(shaped: re.Match[str]) -> list[int]:
    return [int(extent) for extent in shaped.group(1, 2) if extent]


def _construct_inferred(extents: Sequence[int], *arguments: Array) -> Value:
    """A vector or a matrix that takes its component type from its arguments, such as `vec2(x, 0)`."""
    constructed = types.shaped(types.scalar(common_dtype(*arguments)), extents)
    return constructed.construct(*arguments) if arguments else constructed.zero


def _dereferenced(base: Value) -> Value:
    return base.reference if isinstance(base, Pointer) else base


def _root(node: syntax.Expression) -> str:
    """The name by which a report calls what is indexed."""
    match node:
        case syntax.Name():
            return node.name
        case syntax.Index():
            return _root(node.base)
        case syntax.Component():
            return f"{_root(node.base)}.{node.name}"
    return "a value"
