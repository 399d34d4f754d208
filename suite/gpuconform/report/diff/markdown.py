"""A report as Markdown for a CI job summary. Whatever came from the store is inside a code span."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from gpuconform.core.errors import one_line
from gpuconform.report.diff import wording
from gpuconform.report.diff.changes import Comparison, is_listed
from gpuconform.report.diff.checks import Change
from gpuconform.report.diff.report import Diff

# This also fits a pull-request comment, which takes 65,536 characters.
MAX_CHARACTERS = 60_000
_ROWS_TRIED = (40, 10, 3, 0)
_COUNTED_ONLY = (Change.STILL_FAILING, Change.ADDED)
_CUT = "\n\nThe rest is cut; `gpuconform dashboard` has all of it.\n"


def render(report: Diff, damaged: Mapping[str, str]) -> str:
    """Tables get shorter until every comparison fits."""
    for rows in _ROWS_TRIED:
        text = "\n\n".join(_blocks(report, damaged, rows)) + "\n"
        if len(text) <= MAX_CHARACTERS:
            return text
    return text[: MAX_CHARACTERS - len(_CUT)].rpartition("\n")[0] + _CUT


def code(text: str, limit: int = 160) -> str:
    """In a code span nothing is markup, a link or a mention. A bar would still end a table's cell."""
    flat = one_line(text, limit).replace("|", "¦")
    fence = "`" * (max(map(len, re.findall("`+", flat)), default=0) + 1)
    padding = " " if len(fence) > 1 else ""
    return flat and f"{fence}{padding}{flat}{padding}{fence}"


def _blocks(report: Diff, damaged: Mapping[str, str], rows: int) -> Iterator[str]:
    yield f"# {'❌' if report.broken_cases else '✅' if report.is_all_well else '⚠️'} {report.headline}"
    unread = (f"{path} is unreadable, and left out: {reason}" for path, reason in damaged.items())
    yield from warnings(itertools.islice([*unread, *report.left_out], _ROWS_TRIED[0]))
    for comparison in report.comparisons:
        yield from _comparison(comparison, rows)


def warnings(sentences: Iterable[str]) -> Iterator[str]:
    return (f"> ⚠️ {code(sentence, 400)}" for sentence in sentences)


def _comparison(comparison: Comparison, rows: int) -> Iterator[str]:
    before, after, headings = comparison.before, comparison.after, wording.headings(comparison)
    yield f"## {code(wording.title(comparison))}"
    yield (
        f"Run {code(before.run_id)} against {code(after.run_id)}, on {code(after.environment)}: "
        f"{wording.counted(comparison.cases_in_common, 'case')} in common."
    )
    yield from warnings(comparison.caveats())
    counts = (f"- {heading}: {comparison.counts[change]:,}" for change, heading in headings.items())
    yield "\n".join(counts) or "No case changed."
    if comparison.findings:
        yield "### Findings"
        yield from _findings(comparison, rows)
    for change, heading in headings.items():
        if rows and change not in _COUNTED_ONLY:
            cases = comparison.cases[change]
            ops = Counter(case.checks[0].op for case in cases)
            yield f"### {heading}"
            yield code(", ".join(f"{op} ({count})" for op, count in ops.most_common()), 40 * rows)
            yield from table(wording.CASE_COLUMNS, [map(code, c.cells) for c in cases[:rows]], len(cases))


def _findings(comparison: Comparison, rows: int) -> Iterator[str]:
    cells = [
        (
            f"**{wording.OF_FINDING[found.change]}**" + (f" ({found.note})" if found.note else ""),
            *(code(found.row[column]) for column in ("op", "finding_id", "kind", "summary")),
            "yes" if is_listed(found.row, found.part) else "no",
        )
        for found in comparison.findings[:rows]
    ]
    yield from table(("Change", "Op", "Finding", "Kind", "Summary", "Known"), cells, len(comparison.findings))
    if any(found.change is Change.BROKE for found in comparison.findings):
        yield "`gpuconform repro FINDING --out DIR` writes a standalone reproduction."


def table(header: Sequence[str], rows: Sequence[Iterable[str]], total: int) -> Iterator[str]:
    if rows:
        yield "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))
    if total > len(rows):
        yield f"{total - len(rows):,} more are not shown."
