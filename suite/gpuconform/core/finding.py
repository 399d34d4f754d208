"""What is known of a failure: its signature, its triggers, and the finding that it belongs to."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from gpuconform.core.status import Mode, Status
from gpuconform.core.trace import Dispatch
from gpuconform.core.verdict import Flaw, Result

COLLISION = "collision"
WORSE = "it is worse"
"""How `Assessment.differs` starts for a listed failure whose error has grown."""

_FLAW = re.compile(rf"output (\d+): ({'|'.join(Flaw)})")


class Blame(StrEnum):
    PROVIDER = "provider"
    """The runtime's own kernels or host code. A new finding has this blame unless more is known."""
    OPTIMIZER = "optimizer"
    """A rewrite of the graph."""
    COMPILER = "compiler"
    """The shader compiler, in Dawn or in the driver. The simulator runs the same WGSL rightly."""
    DRIVER = "driver"
    """The GPU's driver."""
    ORACLE = "oracle"
    """What computes the expected values."""
    MODEL = "model"
    """The model itself, as when it overflows f16."""
    LIMIT = "limit"
    """Nobody: a restriction that is deliberate, or that the specifications allow."""


@dataclass(frozen=True, order=True)
class Signature:
    """How a case fails, less all that changes with an extent, a name or a build. See `sameness.is_same`."""

    op: str
    kind: str
    """`collision`, or a status. For a flaky result, that of the failure which was seen."""
    kernels: tuple[str, ...] = ()
    detail: tuple[str, ...] = ()
    needs: str = ""
    """The toggle without which it does not fail so."""
    sizes: tuple[float, ...] = field(default=(), compare=False)
    """The largest error of each output that is wrong in value."""
    varies: bool = field(default=False, compare=False)
    """Runs of the same step were seen to be wrong by very different amounts."""

    @property
    def flaws(self) -> dict[int, Flaw]:
        """In what each wrong output is wrong, by its place."""
        return {int(found[1]): Flaw(found[2]) for found in map(_FLAW.fullmatch, self.detail) if found}

    @property
    def errors(self) -> dict[int, float]:
        """Its sizes, by the places of their outputs."""
        places = (place for place, flaw in self.flaws.items() if flaw is Flaw.VALUE)
        return dict(zip(places, self.sizes, strict=False))

    @property
    def words(self) -> list[str]:
        """The rest of its detail."""
        return [part for part in self.detail if not _FLAW.fullmatch(part)]

    @property
    def has_message(self) -> bool:
        """True if the runtime said what went wrong. That tells the cause, whichever kernels ran before."""
        said = [word for word in self.words if word != Mode.CAPTURED]
        if self.kind == Status.CRASH:
            return len(said) > 1
        return bool(said) and self.kind in (Status.ERROR, Status.STATE_DEPENDENT)

    def to_json(self) -> str:
        return json.dumps(vars(self), ensure_ascii=False)

    @staticmethod
    def from_json(text: str) -> "Signature":
        fields = json.loads(text)
        return Signature(**fields | {name: tuple(v) for name, v in fields.items() if isinstance(v, list)})


@dataclass(frozen=True)
class Trigger:
    """A case that keeps only the changes which a failure needs, and how that case fails."""

    case_id: str
    signature: Signature


@dataclass(frozen=True)
class Symptom:
    """All that expectations are matched against. A stored result has it."""

    case_id: str
    signature: Signature
    triggers: tuple[Trigger, ...] = ()
    """Of a drawn case: one for each fault in it. With all of them reset, it no longer fails."""

    @property
    def triggers_json(self) -> str:
        return json.dumps([[trigger.case_id, trigger.signature.to_json()] for trigger in self.triggers])

    @staticmethod
    def of_row(row: Mapping[str, str]) -> "Symptom":
        triggers = (Trigger(case, Signature.from_json(text)) for case, text in json.loads(row["triggers"]))
        return Symptom(row["case_id"], Signature.from_json(row["signature"]), tuple(triggers))


@dataclass(frozen=True)
class Cause:
    """What a finding is about."""

    finding_id: str
    blame: Blame
    reason: str = ""
    """Of a fault that has a name, which is then its id."""
    link: str = ""


@dataclass(frozen=True)
class Assessment:
    """A result, and what it means for the run."""

    result: Result
    expected: bool = True
    symptom: Symptom | None = None
    cause: Cause | None = None
    fixes: Cause | None = None
    """The known fault that should have kept it from passing."""
    differs: str = ""
    """How it differs from the listed failure that it probably is, as by running other kernels."""


@dataclass(frozen=True)
class Finding:
    cause: Cause
    signature: Signature
    smallest: Result
    """The last step of the smallest trial that shows it."""
    members: tuple[Assessment, ...]
    parameter: str = ""
    """In what the victim differs from the case that poisons it."""
    reference_status: str = ""
    dispatches: Sequence[Dispatch] = ()
    nearest_passing: Result | None = None
    """These two are looked for only if it is unexpected."""
    in_simulator: str = ""
    """What the simulator makes of a new wrong result of the driver."""
