"""Decodes tokens on the target's own cache. Each step is fed the oracle's token, so all can be compared."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gpuconform.analysis.localising.records import CheckContext
from gpuconform.core.errors import BadInput
from gpuconform.core.observation import Observation
from gpuconform.core.program import Drop, Instruction, Load, Program, Put, Read, Run
from gpuconform.core.trial import Step
from gpuconform.core.verdict import Truth
from gpuconform.models.case import InputSet, ModelCase
from gpuconform.models.decoder import Decoder, choice
from gpuconform.models.messages import plainly
from gpuconform.numerics import gaps
from gpuconform_cases.case import Array


@dataclass(frozen=True)
class Token:
    number: int
    """From 1."""
    got: int
    due: int
    lead: float
    """Of the oracle's token over the target's, in the oracle's logits."""


@dataclass(frozen=True)
class Decoding:
    tokens: int
    first_to_differ: Token | None
    gap: gaps.Gap
    """Of the logits, at the step where they are furthest off."""
    worst: tuple[ModelCase, Observation]
    suspects: list[ModelCase]
    """Steps to look into, each with the oracle's cache."""
    on_cpu: list[int]
    """The oracle's tokens, for the first row of the batch."""


def decode(context: CheckContext, case: ModelCase, decoder: Decoder, count: int) -> Decoding:
    instructions: list[Instruction] = []
    due: list[Array] = []
    load, buffers = Load(case.id, case.source()), {name: f"output {name}" for name in case.outputs}
    for number, step in enumerate(itertools.islice(_steps(context, case, decoder), count)):
        context.progress("decoding on the CPU", number, count)
        cache = {past: buffers[present] for past, present in decoder.presents.items() if number}
        inputs = {name: cache.get(name, f"input {name}") for name in step.feeds}
        instructions += [Put(inputs[name], x) for name, x in step.feeds.items() if name not in cache]
        instructions += [load, Run(load.model, inputs, buffers), Read((buffers[decoder.logits],))]
        due.append((step.answer.outputs or [])[case.outputs.index(decoder.logits)])
    context.progress(f"decoding {count} tokens")
    executor = context.examiner.executor
    seen = executor.execute(Program(executor.toggle.options, (*instructions, Drop(load.model))))
    each = [_gap(observation, logits) for observation, logits in zip(seen, due, strict=False)]
    differing = next(filter(None, map(_token, itertools.count(1), seen, due)), None)
    worst = max(range(len(each)), key=lambda number: each[number].share)
    visible = [number for number, gap in enumerate(each) if gap.share > context.level]
    wanted = {*visible[:1], worst}
    steps = enumerate(itertools.islice(_steps(context, case, decoder), max(wanted) + 1))
    cases = {n: case.with_inputs(f"{case.id}, token {n + 1}", step) for n, step in steps if n in wanted}
    suspects = [step for number, step in cases.items() if number and visible]
    on_cpu = [int(choice(logits)[0]) for logits in due]
    return Decoding(count, differing, each[worst], (cases[worst], seen[worst]), suspects, on_cpu)


def own_tokens(context: CheckContext, case: ModelCase, decoder: Decoder, decoding: Decoding) -> list[int]:
    """What the target writes when it is fed its own tokens. They are the oracle's if none differed."""
    if decoding.first_to_differ is None and decoding.worst[1].outputs is not None:
        return decoding.on_cpu
    tokens, feeds = list[int](), case.feeds(0)
    while len(tokens) < decoding.tokens:
        context.progress("decoding on its own tokens", len(tokens), decoding.tokens)
        [seen] = context.examiner.executor.run([Step.of(case.with_inputs(case.id, InputSet(feeds, Truth())))])
        if seen.outputs is None:
            break
        outputs = dict(zip(case.outputs, seen.outputs, strict=True))
        tokens.append(int(choice(outputs[decoder.logits])[0]))
        feeds = decoder.next_step(feeds, outputs)
    return tokens


def _steps(context: CheckContext, case: ModelCase, decoder: Decoder) -> Iterator[InputSet]:
    """The oracle's, with the first set of inputs as the prompt."""
    step = case.sets[0]
    if step.feeds[decoder.tokens].dtype.kind not in "iu":
        raise BadInput(f"--generate needs token ids, but {decoder.tokens!r} holds embeddings")
    while step.answer.outputs is not None:
        yield step
        feeds = decoder.next_step(step.feeds, dict(zip(case.outputs, step.answer.outputs, strict=True)))
        step = InputSet(feeds, context.inspector.answer(feeds))
    raise BadInput(
        f"on the CPU too, the model cannot --generate that many tokens: {plainly(step.answer.problem)}"
    )


def _gap(seen: Observation, due: Array) -> gaps.Gap:
    return gaps.gap_of(seen.outputs[0], due) if seen.outputs else gaps.Gap(share=np.inf, largest=np.inf)


def _token(number: int, seen: Observation, logits: Array) -> Token | None:
    if not seen.outputs or seen.outputs[0].shape != logits.shape:
        return None
    got, due = choice(seen.outputs[0]), choice(logits)
    for row in np.flatnonzero(got != due):
        last = logits[row].reshape(-1, logits.shape[-1])[-1].astype(np.float64)
        return Token(number, int(got[row]), int(due[row]), float(last[due[row]] - last[got[row]]))
    return None
