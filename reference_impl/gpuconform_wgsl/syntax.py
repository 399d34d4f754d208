"""The syntax tree. Shaders share the trees of declarations, so lines count from a declaration's start."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import dataclass_transform

from gpuconform_wgsl.values import Array


@dataclass_transform(frozen_default=True, eq_default=False)
class Node:
    """Nodes compare by identity, which makes them quick keys."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)


class Expression(Node):
    pass


Attributes = Mapping[str, tuple[Expression, ...]]


class Literal(Expression):
    value: Array


class Name(Expression):
    """A variable, a function or a type, such as `vec4<f32>`."""

    name: str
    template: tuple[Expression, ...]
    line: int


class Call(Expression):
    callee: Name
    arguments: tuple[Expression, ...]


class Unary(Expression):
    operator: str
    operand: Expression


class Binary(Expression):
    left: Expression
    operator: str
    right: Expression


class Index(Expression):
    base: Expression
    index: Expression


class Component(Expression):
    """A member of a structure, or a swizzle."""

    base: Expression
    name: str


class Statement(Node):
    line: int


class Block(Statement):
    statements: tuple[Statement, ...]


class Declaration(Statement):
    keyword: str
    template: tuple[str, ...]
    """The address space and the access mode."""
    name: str
    type: Name | None
    initializer: Expression | None
    attributes: Attributes


class Assignment(Statement):
    target: Expression
    operator: str
    """Empty for a plain assignment."""
    value: Expression


class Evaluation(Statement):
    """A call or a phony assignment, whose value is dropped."""

    expression: Expression


class Return(Statement):
    value: Expression | None


class Jump(Statement):
    keyword: str


class Branching(Statement):
    column: int


class If(Branching):
    condition: Expression
    then: Block
    otherwise: Statement | None


class Clause(Node):
    selectors: tuple[Expression | None, ...]
    """None stands for `default`."""
    body: Block


class Switch(Branching):
    selector: Expression
    clauses: tuple[Clause, ...]


class Loop(Branching):
    """Any of `loop`, `while` and `for`."""

    condition: Expression | None
    body: tuple[Statement, ...]
    continuing: tuple[Statement, ...]


class Member(Node):
    """A member of a structure, or a parameter."""

    attributes: Attributes
    name: str
    type: Name


class Alias(Node):
    name: str
    type: Name


class Structure(Node):
    name: str
    members: tuple[Member, ...]


class Function(Node):
    attributes: Attributes
    name: str
    parameters: tuple[Member, ...]
    result: Name | None
    body: Block


Global = Declaration | Alias | Structure | Function


class Module(Node):
    declarations: Mapping[str, Global]
    lines_before: Mapping[str, int]
    """How many lines of the shader precede each declaration."""
