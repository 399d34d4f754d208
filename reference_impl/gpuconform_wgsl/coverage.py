"""The ways that a shader's branches and loops can go."""

from collections.abc import Iterator
from typing import NamedTuple

from gpuconform_wgsl import syntax

TRIPS = ("never", "once", "repeated")


class Way(NamedTuple):
    line: int
    column: int
    name: str
    """`true` or `false` for an `if`, `clause N` for a `switch`, and one of `TRIPS` for a loop."""


def all_ways(module: syntax.Module) -> frozenset[Way]:
    return frozenset(
        Way(module.lines_before[name] + statement.line, statement.column, way)
        for name, function in module.declarations.items()
        if isinstance(function, syntax.Function)
        for statement, way in _ways(function.body)
    )


def _ways(statement: syntax.Statement | None) -> Iterator[tuple[syntax.Branching, str]]:
    inner: tuple[syntax.Statement | None, ...] = ()
    match statement:
        case syntax.Block():
            inner = statement.statements
        case syntax.If():
            yield from ((statement, "true"), (statement, "false"))
            inner = statement.then, statement.otherwise
        case syntax.Switch():
            yield from ((statement, f"clause {number}") for number in range(len(statement.clauses)))
            inner = tuple(clause.body for clause in statement.clauses)
        case syntax.Loop():
            yield from ((statement, trips) for trips in (TRIPS if statement.condition else TRIPS[1:]))
            inner = statement.body + statement.continuing
    for part in inner:
        yield from _ways(part)
