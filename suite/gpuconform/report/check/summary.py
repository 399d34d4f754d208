"""What is kept of each checked model, and all of them as one table, JSON object or JUnit report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from xml.etree import ElementTree

from gpuconform.analysis.checking.examination import severity
from gpuconform.analysis.checking.report import ModelReport
from gpuconform.core.errors import one_line
from gpuconform.core.status import Status
from gpuconform.report.check import wording
from gpuconform.report.check.as_json import Json, as_json

HEADINGS = ("Model", "Target", "Variant", "MiB", "Verdict", "Nodes on the CPU", "From the f32 model")


@dataclass(frozen=True)
class Entry:
    """It holds no tensor, so memory does not grow with the number of models."""

    facts: Json
    lines: list[str]
    ending: str

    @staticmethod
    def of(report: ModelReport, run_id: str, store: str) -> "Entry":
        return Entry(as_json(report), list(wording.lines(report, run_id, store)), wording.ending(report))

    @staticmethod
    def of_refusal(model: str, target: str, reason: str) -> "Entry":
        facts = {
            "status": Status.UNJUDGED,
            "accepted": False,
            "model": model,
            "target": target,
            "message": reason,
        }
        line = one_line(f"{model} on {target} could not be checked: {reason}")
        return Entry(facts | {"bad_nodes": [], "cpu_nodes": [], "workaround": None}, [line], line)

    @property
    def status(self) -> Status:
        return Status(self.facts["status"])

    @property
    def exit_status(self) -> int:
        if self.status is Status.PASS or self.facts["accepted"]:
            return 0
        return 1 if self.status.fails else 2


def worst(entries: Sequence[Entry]) -> Entry:
    return min(entries, key=lambda entry: ((1, 2, 0).index(entry.exit_status), severity(entry.status)))


def one_object(entries: Sequence[Entry], run_id: str) -> Json:
    every = {"targets": [entry.facts for entry in entries]} if len(entries) > 1 else {}
    return worst(entries).facts | {"run_id": run_id} | every


def last_lines(entries: Sequence[Entry]) -> Iterator[str]:
    """One line for each target or, with several models, a table in Markdown."""
    if len({entry.facts["model"] for entry in entries}) == 1:
        yield from (entry.ending for entry in entries)
        return
    rows = [[one_line(cell, 200).replace("|", r"\|") for cell in cells(entry.facts)] for entry in entries]
    widths = [max(map(len, column)) for column in zip(HEADINGS, *rows, strict=True)]
    for row in (HEADINGS, ["-" * width for width in widths], *rows):
        yield f"| {' | '.join(map(str.ljust, row, widths))} |"


def cells(facts: Json) -> list[str]:
    if "variant" not in facts:
        return [facts["model"], facts["target"], "", "", "not checked", "", ""]
    verdict = f"{facts['status']}, accepted" if facts["accepted"] else facts["status"]
    on_cpu = "" if facts["webgpu_nodes"] is None else str(len(facts["cpu_nodes"]))
    size = f"{facts['bytes'] / (1 << 20):.1f}"
    return [
        facts["model"],
        facts["target"],
        facts["variant"],
        size,
        verdict,
        on_cpu,
        _distance(facts["from_f32"]),
    ]


def _distance(gap: Json | None) -> str:
    if gap is None:
        return ""
    if gap["share"] is None:
        return "another shape, or not finite"
    return wording.percent(gap["share"]) + ("" if gap["cosine"] is None else f", cosine {gap['cosine']:.5f}")


def junit(entries: Sequence[Entry]) -> bytes:
    """One test for each model and target. An accepted failure is skipped, as pytest has an expected one."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="gpuconform check", tests=str(len(entries)))
    for entry in entries:
        names = {"classname": one_line(entry.facts["target"]), "name": one_line(entry.facts["model"])}
        tag = (
            "system-out"
            if entry.status is Status.PASS
            else ("skipped", "failure", "error")[entry.exit_status]
        )
        message = {} if entry.status is Status.PASS else {"message": entry.lines[0]}
        case = ElementTree.SubElement(suite, "testcase", names)
        ElementTree.SubElement(case, tag, message).text = "\n".join(entry.lines)
    for attribute, tag in {"failures": "failure", "errors": "error", "skipped": "skipped"}.items():
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))
