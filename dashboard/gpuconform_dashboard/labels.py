"""How runs, findings and changes look wherever they are listed."""

import re
from collections.abc import Sequence

from markupsafe import Markup

from gpuconform.core import poses
from gpuconform.core.configuration import DEFAULT
from gpuconform.core.errors import one_line
from gpuconform.core.finding import COLLISION, Blame
from gpuconform.core.status import Status
from gpuconform.report.diff.checks import Change
from gpuconform.report.triage import State
from gpuconform.store.files import Row
from gpuconform.store.merging import is_worse
from gpuconform.store.parts import Part
from gpuconform.store.queries import Outcome
from gpuconform_dashboard.address import url
from gpuconform_dashboard.markup import badge, faint, link, tag, when

_LONGEST_PATH = 44

STATE_TONES = {State.NEW: "bad", State.FIXED: "good", State.KNOWN: "known"}
OUTCOME_TONES = {
    Outcome.UNEXPECTED: "bad",
    Outcome.KNOWN: "known",
    Outcome.PASS: "good",
    Outcome.NOT_JUDGED: "neutral",
}
_CHANGE_TONES = {
    Change.BROKE: "bad",
    Change.FIRST_FAILURE: "bad",
    Change.UNSUPPORTED: "bad",
    Change.UNJUDGED: "bad",
    Change.SPREAD: "known",
    Change.WORSE: "known",
    Change.STILL_FAILING: "known",
    Change.FIXED: "good",
    Change.SUPPORTED: "good",
}
_KINDS: dict[str, str] = {
    COLLISION: "Cache-key collision",
    Status.MISMATCH: "Wrong result",
    Status.STATE_DEPENDENT: "Result that depends on earlier work",
    Status.FLAKY: "Result that varies from run to run",
    Status.HAZARD: "Race or stray access",
    Status.ERROR: "Error",
    Status.CRASH: "Crash",
    Status.TIMEOUT: "Timeout",
    Status.UNSUPPORTED: "Lost support",
    Status.ORACLE_SUSPECT: "Doubtful oracle",
}
_BLAMES: dict[str, str] = {
    Blame.PROVIDER: "the provider's own code",
    Blame.OPTIMIZER: "a rewrite of the graph",
    Blame.COMPILER: "the shader compiler",
    Blame.DRIVER: "the GPU's driver",
    Blame.ORACLE: "what computes the expected values",
    Blame.MODEL: "the model itself",
    Blame.LIMIT: "a deliberate restriction",
}


def tone(change: Change) -> str:
    return _CHANGE_TONES.get(change, "neutral")


def in_words(finding: Row) -> str:
    """A known fault's reason, or else what happens to which op."""
    symptom = _KINDS.get(finding["kind"], finding["kind"])
    if finding["reason"] and finding["differs"]:
        likeness = "worse than" if is_worse(finding) else "like"
        return one_line(f"{symptom} in {finding['op']}, {likeness} a known fault", 300)
    return one_line(finding["reason"] or f"{symptom} in {finding['op']}", 300)


def blame(finding: Row) -> str:
    name = finding["blame"] or ""
    return f"{name}: {_BLAMES[name]}" if name in _BLAMES else name


def upstream(finding: Row, label: str = "") -> Markup:
    """Only a web address becomes a link."""
    address = finding["link"] or ""
    if not address.startswith("https://"):
        return tag("span", address)
    return tag("a", label or address, href=address, target="_blank", rel="noopener noreferrer")


def finding_link(finding: Row, part: Part) -> Markup:
    """What it is, with its id and its smallest case."""
    address = url("finding", part, id=finding["finding_id"])
    facts = [finding["finding_id"], finding["kind"], one_line(finding["trigger"][-1], 100)]
    if finding["toggle"] != DEFAULT:
        facts.append(f"under {toggle(finding['toggle'])}")
    return link(in_words(finding), address) + faint(" · ".join(facts))


def status_count(row: Row) -> Markup:
    """How often a case has a status, and in which modes."""
    count = badge(OUTCOME_TONES[row["outcome"]], f"{row['count']:,} {row['status']}")
    return tag("div", count, ", ".join(row["modes"]))


def short(target: str) -> str:
    """Without the middle of each long name in a local build's path, and without the start of a long path."""
    kind, at, path = target.partition("@")
    if re.search(r"[/\\]", path):
        path = re.sub(r"([^/\\]{8})[^/\\]{8,}([^/\\]{8})", r"\1…\2", path)
    return kind + at + (path if len(path) <= _LONGEST_PATH else f"…{path[-_LONGEST_PATH:]}")


def toggle(name: str) -> str:
    """A posed result must never pass for one from that maker's hardware."""
    return f"{name} (posed)" if is_posed(name) else name


def is_posed(toggle: str) -> bool:
    return any(name.startswith(poses.PREFIX) for name in toggle.split("+"))


def target(part: Part) -> Markup:
    """With its edition, and its whole name as a tooltip."""
    return tag("span", short(part.target) + part.name.removeprefix(part.target), title=part.target)


def what_ran(part: Part) -> str:
    return one_line(part.description, 160)


def run_link(part: Part) -> Markup:
    """When it ran and what it was."""
    address = url("models" if part.model else "matrix", part)
    return link(when(part.started_at), address) + faint(what_ran(part))


def run_choice(parts: Sequence[Part]) -> str:
    """One run as an option of a picker. A narrow screen cuts off its end, so what is short comes first."""
    first = parts[0]
    names = ", ".join(dict.fromkeys(f"{part.kind} {part.edition}".strip() for part in parts))
    facts = [names, what_ran(first)] if len(parts) == 1 else [what_ran(first), names]
    warning = next(filter(None, map(flaw, parts)), "")
    return " · ".join(filter(None, [f"{first.started_at:%b %d %H:%M}", warning, *facts, first.run_id]))


def place(part: Part) -> str:
    return part.adapter + (f" · subgroup {part.subgroup_size}" if part.subgroup_size else "")


def series(part: Part) -> str:
    return f"{short(part.target)} · {place(part)}"


def flaw(part: Part) -> str:
    """Why its figures say less than they seem to, if they do."""
    return part.gaps or ("" if part.judged_any or part.selection.affected else "nothing judged")
