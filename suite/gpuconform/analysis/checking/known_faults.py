"""Matches a bad node with the known faults of its target, by running the case that shows each."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpuconform.analysis import known, signatures
from gpuconform.analysis.expectations import Expectations
from gpuconform.analysis.localising.records import BadNode
from gpuconform.core.configuration import Description
from gpuconform.core.finding import COLLISION, Cause, Signature
from gpuconform.core.status import Status
from gpuconform.core.trial import Step, Trial
from gpuconform.core.verdict import Result
from gpuconform.execution.examiner import Examiner
from gpuconform.oracle.flat_run import NodeName
from gpuconform_cases import catalogue


@dataclass(frozen=True)
class Match:
    node: NodeName
    fault: Cause
    is_certain: bool
    """The same shader lines or the same error. Wrong numbers from one kernel may have another cause."""
    shares_the_cure: bool
    """The options that cure the model also cure the fault's own case."""


def matches(
    examiner: Examiner, found: Description, bad: Sequence[BadNode], cured: Examiner | None
) -> Iterator[Match]:
    """`cured` runs the target under the options in which the model passes."""
    target, shown = examiner.executor.target, functools.cache(_shown)
    faults = Expectations(list(map(known.read, target.expectations())), [], target.name, found).open_faults
    for node in bad:
        if node.result is None:
            continue
        own = signatures.of(node.result)
        of_its_op = (f for f in faults if f.witness and f.witness[-1].partition("/")[0] == own.op)
        alike = [f for f in of_its_op if any(_agree(own, signatures.of(r)) for r in shown(examiner, f))]
        is_certain = len(alike) == 1 and own.kind in (COLLISION, Status.ERROR) and bool(own.detail)
        for fault in alike:
            if is_certain or not (cured and shown(cured, fault)):
                yield Match(node.node, fault.cause, is_certain, cured is not None)


def _shown(examiner: Examiner, fault: known.Fault) -> list[Result]:
    """The failures in the last step of its witness."""
    witness = Trial.of(*(Step.parse(text, catalogue.find) for text in fault.witness))
    return [r for r in examiner.results(witness) if r.index == len(witness.steps) - 1 and r.status.fails]


def _agree(own: Signature, witness: Signature) -> bool:
    """Either may have run a kernel more, such as a transpose."""
    fewer, more = sorted(map(set, (own.kernels, witness.kernels)), key=len)
    return (
        (own.kind, own.detail) == (witness.kind, witness.detail)
        and fewer <= more
        and bool(fewer) == bool(more)
    )
