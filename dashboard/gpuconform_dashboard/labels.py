"""How runs, findings and changes look wherever they are listed."""

import json

from markupsafe import Markup

from gpuconform.core.configuration import DEFAULT
from gpuconform.core.errors import one_line
from gpuconform.core.finding import COLLISION, Blame
from gpuconform.core.status import Status
from gpuconform.report.diff.checks import Change
from gpuconform.store.files import Row
from gpuconform.store.parts import Part
from gpuconform.store.queries import Outcome
from gpuconform_dashboard.address import url
from gpuconform_dashboard.markup import badge, faint, lines, link, tag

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
    Change.STILL_FAILING: "known",
    Change.FIXED: "good",
    Change.SUPPORTED: "good",
}
_KINDS: dict[str, str] = {
    COLLISION: "Cache-key collision",
    Status.MISMATCH: "Wrong result",
    Status.STATE_DEPENDENT: "Result that depends on earlier work",
    Status.FLAKY: "Result that varies from run to run",
    Status.ERROR: "Error",
    Status.CRASH: "Crash",
    Status.TIMEOUT: "Timeout",
    Status.UNSUPPORTED: "Lost support",
    Status.ORACLE_SUSPECT: "Doubtful oracle",
}
_BLAMES: dict[str, str] = {
    Blame.PROVIDER: "the provider's own code",
    Blame.OPTIMIZER: "a rewrite of the graph",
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
        facts.append(f"under {finding['toggle']}")
    return link(in_words(finding), address) + faint(" · ".join(facts))


def model_facts(finding: Row) -> list[tuple[str, object]]:
    """What `check` adds to a finding."""
    options = json.loads(finding["workaround"] or "{}")
    settings = lines(
        tag("code", f"{key}={json.dumps(value, ensure_ascii=False)}") for key, value in options.items()
    )
    return [
        ("Bad nodes", lines(finding["bad_nodes"] or ())),
        ("Workaround", settings and settings + faint("With these provider options, the model passes.")),
    ]


def status_count(row: Row) -> Markup:
    """How often a case has a status, and in which modes."""
    count = badge(OUTCOME_TONES[row["outcome"]], f"{row['count']:,} {row['status']}")
    return tag("div", count, ", ".join(row["modes"]))


def scope(part: Part) -> str:
    if part.model:
        return one_line(" ".join(["check", part.model, *part.selection.option]), 80)
    return one_line(part.scope, 80)


def place(part: Part) -> str:
    return part.adapter + (f" · subgroup {part.subgroup_size}" if part.subgroup_size else "")


def series(part: Part) -> str:
    return f"{part.target} · {place(part)}"


def flaw(part: Part) -> str:
    """Why its figures say less than they seem to, if they do."""
    return part.gaps or ("" if part.judged_any else "nothing judged")
