"""Runs statements. Where lanes part, each side runs in turn under a mask, and they meet again after it.

Each statement takes the lanes that reach it, and returns those that go on to the next, or None.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpuconform_wgsl import operators, syntax
from gpuconform_wgsl.coverage import TRIPS
from gpuconform_wgsl.errors import InvalidShader, LimitExceeded
from gpuconform_wgsl.expressions import Evaluator, narrow
from gpuconform_wgsl.machine import Machine, Memory
from gpuconform_wgsl.references import Reference
from gpuconform_wgsl.types import Type
from gpuconform_wgsl.values import Mask, Value

_LANES_IN_A_STEP = 1024


@dataclass
class Progress:
    """What the batches of one dispatch have done so far."""

    max_steps: int
    steps: int = 0
    ways: set[tuple[int, int, str]] = field(default_factory=set)


@dataclass(slots=True)
class _Frame:
    function: str
    lines_before: int
    result_type: Type | None
    result: Value = None
    jumps: dict[str, list[Mask | None]] = field(default_factory=dict)
    """The lanes that wait at the target of `break`, and at that of `continue`."""


def _join(whole: Mask, parts: Iterable[Mask | None]) -> Mask | None:
    """Unite parts of `whole`. If that is all of it, the result is the same object."""
    present = [part for part in parts if part is not None]
    if not present:
        return None
    united = functools.reduce(np.logical_or, present)
    return whole if united is whole or np.count_nonzero(united) == np.count_nonzero(whole) else united


class Interpreter(Evaluator):
    def __init__(
        self,
        module: syntax.Module,
        machine: Machine,
        bound: Mapping[str, Memory],
        overrides: Mapping[str, float],
        progress: Progress,
    ) -> None:
        super().__init__(module, machine, bound, overrides)
        self._progress = progress
        self._step = -(-machine.lanes.count // _LANES_IN_A_STEP)
        self._frames: list[_Frame] = []
        self._by_statement: dict[type, Callable[[Any, Mask], Mask | None]] = {
            syntax.Block: self._block,
            syntax.Declaration: self._declaration,
            syntax.Assignment: self._assignment,
            syntax.Evaluation: self._evaluation,
            syntax.Return: self._return,
            syntax.Jump: self._jump,
            syntax.If: self._if,
            syntax.Switch: self._switch,
            syntax.Loop: self._loop,
        }

    def call_function(self, function: syntax.Function, *arguments: Value) -> Value:
        machine = self.machine
        caller = self.scope, machine.active, machine.line
        # The types in a signature must not see the caller's names.
        self.scope = {}
        result_type = self.type(function.result) if function.result else None
        self.scope = {
            parameter.name: self.type(parameter.type).accept(argument)
            for parameter, argument in zip(function.parameters, arguments, strict=True)
        }
        self._frames.append(_Frame(function.name, self.module.lines_before[function.name], result_type))
        self._run(function.body.statements, machine.active)
        self.scope, machine.active, machine.line = caller
        return self._frames.pop().result

    def _run(self, statements: Iterable[syntax.Statement], lanes: Mask | None) -> Mask | None:
        for statement in statements:
            if lanes is None:
                break
            self._enter(statement, lanes)
            lanes = self._by_statement[type(statement)](statement, lanes)
        return lanes

    def _enter(self, statement: syntax.Statement, lanes: Mask) -> None:
        self.machine.active, self.machine.line = lanes, self._frames[-1].lines_before + statement.line
        self._progress.steps += self._step
        if self._progress.steps > self._progress.max_steps:
            raise LimitExceeded(
                f"`{self._frames[-1].function}` is still running after {self._progress.max_steps:,} steps"
            )

    def _cover(self, statement: syntax.Branching, way: str) -> None:
        self._progress.ways.add((self._frames[-1].lines_before + statement.line, statement.column, way))

    def _block(self, block: syntax.Block, lanes: Mask) -> Mask | None:
        outer, self.scope = self.scope, self.scope.copy()
        remaining = self._run(block.statements, lanes)
        self.scope = outer
        return remaining

    def _declaration(self, declaration: syntax.Declaration, lanes: Mask) -> Mask:
        self.scope[declaration.name] = self.declare(declaration, lanes)
        return lanes

    def _assignment(self, assignment: syntax.Assignment, lanes: Mask) -> Mask:
        target = self.place(assignment.target)
        if not isinstance(target, Reference):
            raise InvalidShader(f"line {self.machine.line} assigns to something that is no variable")
        if assignment.operator:
            value = operators.binary(
                assignment.operator, target.load(self.machine), self.value(assignment.value)
            )
        else:
            value = self.value(assignment.value)
        target.store(self.machine, value)
        return lanes

    def _evaluation(self, evaluation: syntax.Evaluation, lanes: Mask) -> Mask:
        self.place(evaluation.expression)
        return lanes

    def _return(self, statement: syntax.Return, _: Mask) -> None:
        frame = self._frames[-1]
        if statement.value and frame.result_type:
            value = frame.result_type.accept(self.value(statement.value))
            frame.result = value if frame.result is None else self.machine.blend(value, frame.result)

    def _jump(self, jump: syntax.Jump, lanes: Mask) -> None:
        self._frames[-1].jumps[jump.keyword].append(lanes)

    def _if(self, statement: syntax.If, lanes: Mask) -> Mask | None:
        condition = self.value(statement.condition)
        accepted = narrow(lanes, condition)
        rejected = lanes if accepted is None else None if accepted is lanes else lanes & ~condition
        if accepted is not None:
            self._cover(statement, "true")
            accepted = self._block(statement.then, accepted)
        if rejected is not None:
            self._cover(statement, "false")
            if statement.otherwise:
                rejected = self._run((statement.otherwise,), rejected)
        return _join(lanes, (accepted, rejected))

    def _switch(self, statement: syntax.Switch, lanes: Mask) -> Mask | None:
        selector, frame = self.value(statement.selector), self._frames[-1]
        default = next(number for number, clause in enumerate(statement.clauses) if None in clause.selectors)
        chosen = np.full(len(selector), default)
        for number, clause in enumerate(statement.clauses):
            for case in filter(None, clause.selectors):
                chosen[selector == self.value(case)] = number
        outer, frame.jumps = frame.jumps, frame.jumps | {"break": []}
        done = frame.jumps["break"]
        for number, clause in enumerate(statement.clauses):
            if (entering := narrow(lanes, chosen == number)) is not None:
                self._cover(statement, f"clause {number}")
                done.append(self._block(clause.body, entering))
        frame.jumps = outer
        return _join(lanes, done)

    def _loop(self, loop: syntax.Loop, lanes: Mask) -> Mask | None:
        frame, scope = self._frames[-1], self.scope
        outer = frame.jumps
        done: list[Mask | None] = []
        running: Mask | None = lanes
        previous = lanes
        for trips in itertools.count():
            if running is not None:
                self._enter(loop, running)
                if loop.condition:
                    condition = self.value(loop.condition)
                    if (staying := narrow(running, condition)) is not running:
                        done.append(running & ~condition)
                    running = staying
            if running is not previous:
                self._cover(loop, TRIPS[min(trips, 2)])
            if running is None:
                break
            previous, self.scope = running, scope.copy()
            frame.jumps = {"break": done, "continue": []}
            at_end = self._run(loop.body, running)
            running = self._run(loop.continuing, _join(running, [at_end, *frame.jumps["continue"]]))
            self.scope = scope
        frame.jumps = outer
        return _join(lanes, done)
