"""The format of a file of expectations. docs/expectations.md describes it."""

import functools
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from pydantic import (
    AfterValidator,
    BeforeValidator,
    NonNegativeFloat,
    ValidationError,
    WrapValidator,
    model_validator,
)

from gpuconform.core.configuration import DEFAULT, Description
from gpuconform.core.finding import Blame, Cause, Signature
from gpuconform.core.sameness import OF_A_SHADER
from gpuconform.core.status import Status
from gpuconform.core.verdict import Flaw
from gpuconform.system import toml_files
from gpuconform.system.toml_files import Many, Table, Text, among

VARIES = "varies"

_KINDS = [*OF_A_SHADER, *(s.value for s in Status if s not in (Status.UNSUPPORTED, Status.UNJUDGED))]
_NOT = "not "
_EARLIER_KEYS = {"versions", "needs", "toggle", "triggers", "garbage", "sporadic", "keys", "complete"}
_requirement = functools.cache(Requirement)


def _checked_target(text: str) -> str:
    try:
        _requirement(text)
    except InvalidRequirement:
        raise ValueError('target takes a name and a range, such as "ort>=0.4,<0.6" or "ort==0.5.0"') from None
    return text


def _all_hold(conditions: Iterable[str], holds: Callable[[str], bool]) -> bool:
    folded = map(str.casefold, conditions)
    return all(holds(each.removeprefix(_NOT).strip()) != each.startswith(_NOT) for each in folded)


class Scope(Table, frozen=True):
    """Where an entry holds."""

    target: Annotated[Text, AfterValidator(_checked_target)] = ""
    """A kind of target, with a range of releases or with `@` and the hash of a local build."""
    adapter: Many[Text] = ()
    options: Many[Text] = ()
    """Toggles, and options as KEY=VALUE."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_earlier_format(cls, given: Any) -> Any:
        if isinstance(given, dict) and (keys := _EARLIER_KEYS.intersection(map(str.casefold, given))):
            raise ValueError(
                f"{min(keys)} is a key of an earlier format. Run without this file, write a new one with "
                "`gpuconform expect`, and copy your names and reasons into it"
            )
        return given

    @property
    def versions(self) -> SpecifierSet:
        return _requirement(self.target).specifier if self.target else SpecifierSet()

    def is_for(self, target: str) -> bool:
        """True if it speaks of some release or build of this kind of target."""
        return not self.target or _requirement(self.target).name.casefold() == target.partition("@")[0]

    def covers(self, target: str, found: Description) -> bool:
        return (
            self.is_for(target)
            and self.target.partition("@")[2].strip() in ("", found.build)
            and (not self.versions or self.versions.contains(found.version, prereleases=True))
            and _all_hold(self.adapter, found.environment.casefold().__contains__)
        )

    def holds_under(self, options: Collection[str]) -> bool:
        return _all_hold(self.options, lambda name: name in map(str.casefold, options))


class Fault(Scope, frozen=True):
    """A root cause. It excuses nothing by itself, and its scope says where it has to show."""

    name: Text
    reason: Text
    blame: Annotated[Text, among("blame", list(Blame))] = Blame.PROVIDER
    witness: Many[Text] = ()
    """Steps whose last one shows the fault. Every run replays them, and a pass means that it is fixed."""

    @property
    def toggle(self) -> str:
        """The toggle that its witness runs under."""
        return next((name for name in self.options if not re.search(f"=|^{_NOT}", name)), DEFAULT)

    @property
    def cause(self) -> Cause:
        """An address in brackets at the end of its reason is the link to its report."""
        linked = re.fullmatch(r"(.*) \((https?://\S+)\)", self.reason)
        return Cause(self.name, Blame(self.blame), *(linked.groups() if linked else [self.reason]))


def _as_table(given: Any) -> Any:
    """Cases whose failure has no size are given as a list."""
    ids = [given] if isinstance(given, str) else given
    return dict.fromkeys(map(str, ids), ()) if isinstance(ids, list) else ids


def _checked_sizes(given: Any, validate: Callable[[Any], Any]) -> Any:
    try:
        return validate([given] if isinstance(given, int | float) else given)
    except ValidationError:
        raise ValueError(f'the size of an error is a number, a list of numbers or "{VARIES}"') from None


_Sizes = Annotated[tuple[NonNegativeFloat, ...] | Literal["varies"], WrapValidator(_checked_sizes)]


class Failure(Scope, frozen=True):
    """The cases that a fault makes fail in one way. The kind `pass` says that it need not show here."""

    fault: Text
    op: Text
    kind: Annotated[Text, among("kind", list(dict.fromkeys(_KINDS)))]
    detail: Many[Text] = ()
    kernels: Many[Text] = ()
    cases: Annotated[dict[Text, _Sizes], BeforeValidator(_as_table)] = {}  # noqa: RUF012
    """For each id, the size of the error in each output that is wrong in value."""

    @model_validator(mode="after")
    def _check_sizes(self) -> "Failure":
        due = list(self.signature().flaws.values()).count(Flaw.VALUE)
        for case_id, sizes in self.cases.items():
            if sizes != VARIES and len(sizes) not in (0, due):
                raise ValueError(
                    f"{case_id} has {len(sizes)} size(s), but {due} output(s) are wrong in value"
                )
        return self

    def signature(self, case_id: str = "") -> Signature:
        sizes, kernels = self.cases.get(case_id, ()), tuple(sorted(self.kernels))
        if isinstance(sizes, str):
            return Signature(self.op, self.kind, kernels, self.detail, varies=True)
        return Signature(self.op, self.kind, kernels, self.detail, sizes=sizes)


class Unsupported(Scope, frozen=True):
    cases: Many[Text]
    """A case's id, an op, an op with its types and opset (`Add:int64@21`), or the key of an option."""


class KnownFile(Scope, frozen=True):
    fault: list[Fault] = []  # noqa: RUF012
    failure: list[Failure] = []  # noqa: RUF012
    unsupported: list[Unsupported] = []  # noqa: RUF012

    @model_validator(mode="after")
    def _lend_scope(self) -> "KnownFile":
        """The keys at the top of a file hold for each entry that does not set them."""
        tables: list[list[Any]] = [self.fault, self.failure, self.unsupported]
        for entries in tables:
            for place, entry in enumerate(entries):
                lent = (self.model_fields_set & Scope.model_fields.keys()) - entry.model_fields_set
                entries[place] = entry.model_copy(update={key: getattr(self, key) for key in lent})
        return self


def read(path: Path) -> KnownFile:
    return toml_files.read(path, KnownFile)
