"""The format of a file of expectations."""

import fnmatch
from pathlib import Path
from typing import Annotated, Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from pydantic import AfterValidator, StrictBool, model_validator

from gpuconform.core.configuration import DEFAULT, Description
from gpuconform.core.finding import COLLISION, Blame, Cause, Signature
from gpuconform.core.status import Status
from gpuconform.system import toml_files
from gpuconform.system.toml_files import Many, Table, Text, among

_KINDS = [COLLISION, *(s.value for s in Status if s.fails), Status.ORACLE_SUSPECT.value]


def _range(text: str) -> str:
    try:
        SpecifierSet(text)
    except InvalidSpecifier:
        raise ValueError('versions takes a range, such as ">=0.4,<0.6" or "==0.5.0"') from None
    return text


def matches(text: str, pattern: str) -> bool:
    return fnmatch.fnmatchcase(text.casefold(), pattern.casefold())


class Scope(Table, frozen=True):
    """Where a file or an entry holds."""

    target: Text = "*"
    versions: Annotated[Text, AfterValidator(_range)] = ""
    adapter: Text = "*"

    def covers(self, target: str, found: Description) -> bool:
        return (
            any(matches(name, self.target) for name in (target, target.partition("@")[0]))
            and SpecifierSet(self.versions).contains(found.version, prereleases=True)
            and matches(found.environment, f"*{self.adapter}*")
        )


class Fault(Scope, frozen=True):
    """A root cause. It excuses nothing by itself."""

    name: Text
    reason: Text
    blame: Annotated[Text, among("blame", list(Blame))] = Blame.PROVIDER
    link: Text = ""
    seen_on: Many[Text] = ()
    witness: Many[Text] = ()
    """Steps whose last one shows the fault. Every run replays them, and a pass means that it is fixed."""
    toggle: Text = DEFAULT
    """The one that the witness runs under."""
    triggers: Many[Text] = ()
    """Patterns of case ids, for the drawn cases that its listed cases do not foretell."""
    garbage: StrictBool = False
    """Its outputs hold whatever was in memory, so they are wrong in any way, or right by chance."""
    sporadic: StrictBool = False
    """Only some machines with its adapter have it, so a pass does not mean that it is fixed."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_patterns(cls, given: Any) -> Any:
        if isinstance(given, dict) and "cases" in map(str.casefold, given):
            raise ValueError(
                "cases belong in a [[failure]], with a signature; `gpuconform expect` writes both"
            )
        return given

    @property
    def cause(self) -> Cause:
        return Cause(self.name, Blame(self.blame), self.reason, self.link)


class Failure(Scope, frozen=True):
    """The cases that a fault makes fail with one signature."""

    fault: Text
    op: Text
    kind: Annotated[Text, among("kind", _KINDS)]
    kernels: Many[Text] = ()
    detail: Many[Text] = ()
    needs: Text = ""
    cases: Many[Text] = ()
    triggers: Many[Text] = ()
    """What the drawn cases that failed so had to have. The case of such an id may fail otherwise."""

    @property
    def signature(self) -> Signature:
        return Signature(self.op, self.kind, tuple(sorted(self.kernels)), self.detail, self.needs)


class Unsupported(Scope, frozen=True):
    keys: Many[Text] = ()
    """`Add:int64@21`, or `Add:*` for all of an op."""
    unless: Many[Text] = ()
    """Toggles that bring support for those keys."""
    cases: Many[Text] = ()
    """Those whose key is otherwise supported."""


class KnownFile(Scope, frozen=True):
    complete: StrictBool = False
    """It lists all that is unsupported or oracle_suspect, so that any more of that is unexpected."""
    offers: Many[Text] = ()
    """Capabilities that the target must not lose."""
    fault: list[Fault] = []  # noqa: RUF012
    failure: list[Failure] = []  # noqa: RUF012
    unsupported: list[Unsupported] = []  # noqa: RUF012


def read(path: Path) -> KnownFile:
    return toml_files.read(path, KnownFile)
