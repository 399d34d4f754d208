"""What a run says in the terminal."""

import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from gpuconform.core.configuration import Description
from gpuconform.core.errors import one_line
from gpuconform.core.finding import WORSE
from gpuconform.core.status import Status
from gpuconform.core.tally import Tally
from gpuconform.store.files import Row

_DIFF_LINES = 14
_SHOWN_NOTES, _SHOWN_REASONS, _SHOWN_OPS = 10, 5, 4
_KNOWN_WITH_REASONS = 12
_WIDTH = 110


def describe_finding(row: Row) -> Iterator[str]:
    *history, victim = row["trigger"]
    yield f"{row['kind']} {row['finding_id']} on {row['target']}, in {len(row['case_ids'])} case(s)"
    yield f"  case:   {one_line(victim)}  (mode {row['mode']}, toggle {row['toggle']})"
    if history:
        yield f"  after:  {one_line(' ; '.join(history), 400)}"
    yield f"  result: {one_line(row['message'], 600)}"
    if row.get("stand_in"):
        yield f"  seen:   {row['stand_in']}"
    if row.get("in_simulator"):
        yield f"  cause:  {one_line(row['in_simulator'], 600)}"
    if row.get("shader_diff"):
        yield f"  cause:  {row['summary']}"
        yield f"  key:    {one_line(row['key'], 200)}"
        yield from (
            f"    {one_line(line, 160)}" for line in row["shader_diff"].splitlines()[2:][:_DIFF_LINES]
        )
    if row.get("kernels"):
        yield f"  ran:    {one_line(', '.join(row['kernels']), 400)}"
    if row.get("nearest_passing"):
        without = ", ".join(row["kernels_not_when_passing"])
        how = f"without {without}" if without else "with the same kernels"
        yield f"  passes: {one_line(row['nearest_passing'])}, {one_line(how, 400)}"
    if status := row.get("reference_status"):
        yield f"  the reference gives: {status}"
    if row["reason"]:
        yield f"  known:  {one_line(row['reason'])}"
    if row.get("differs"):
        yield f"  but:    {one_line(row['differs'], 300)}"
    yield f"  replay: {row['replay']}"


def describe_failures(tally: Tally) -> Iterator[str]:
    for row in tally.findings:
        if not row["expected"]:
            yield from describe_finding(row)
    yield from map(one_line, tally.unexpected_passes)


def describe_unstarted(problems: Mapping[str, str]) -> Iterator[str]:
    return (f"{name} could not start: {one_line(problem, 600)}" for name, problem in problems.items())


def summarize(total: Tally, found: Description, *, detailed: bool = False) -> Iterator[str]:
    """Each new finding in full, and each known one by name. With `detailed`, those in full too."""
    version = f"build {found.build[:8]}" if found.build else found.version
    yield f"{total.target} ({version}) on {found.environment}"
    yield from (f"  {line}" for line in _particulars(total, detailed))


def _particulars(total: Tally, detailed: bool) -> Iterator[str]:
    counts = [f"{total.counts[status]} {status}" for status in Status if total.counts[status]]
    yield ", ".join(counts) or "no results"
    if total.open_results:
        yield f"{total.open_results} of them differ only where WGSL leaves the result open"
    yield from _why_unsupported(total.unsupported)
    known = [row for row in total.findings if row["expected"]]
    yield from (line for row in known for line in describe_finding(row)) if detailed else _by_name(known)
    red = [row for row in total.findings if not row["expected"]]
    probable = [row for row in red if row.get("differs") and not row["differs"].startswith(WORSE)]
    for row in probable:
        yield f"probably the known fault {one_line(row['finding_id'])}, but {one_line(row['differs'], 200)}"
        yield from (f"  {line}" for line in describe_finding(row) if detailed)
    if probable:
        yield "`gpuconform expect` files each of those under its name, for this adapter and these options"
    for row in (row for row in red if row not in probable):
        headline, *details = describe_finding(row)
        yield from (f"{'WORSE' if row.get('differs') else 'NEW'} {headline}", *details)
    yield from (f"UNEXPECTED PASS {one_line(line, 300)}" for line in total.unexpected_passes)
    yield from (f"note: {one_line(note, 300)}" for note in total.notes[:_SHOWN_NOTES])
    if not total.judged_any:
        yield f"nothing could be judged: {one_line(total.refusal or 'no trial ran', 400)}"


def _by_name(known: list[Row]) -> Iterator[str]:
    if len(known) <= _KNOWN_WITH_REASONS:
        yield from (f"known {row['finding_id']}: {one_line(row['reason'], 200)}" for row in known)
    else:
        names = f"{len(known)} known faults: {', '.join(one_line(row['finding_id']) for row in known)}"
        yield from textwrap.wrap(names, _WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def _why_unsupported(results: Counter[tuple[str, str]]) -> Iterator[str]:
    by_reason: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for (op, message), count in results.items():
        by_reason[one_line(re.sub(rf"^{re.escape(op)}\b", "the op", message), 120)][op] += count
    ranked = sorted(by_reason.items(), key=lambda item: -item[1].total())
    for reason, ops in ranked[:_SHOWN_REASONS]:
        more = f" and {len(ops) - _SHOWN_OPS} more" if len(ops) > _SHOWN_OPS else ""
        named = one_line(", ".join(op for op, _ in ops.most_common(_SHOWN_OPS)), 200)
        yield f"{ops.total()} unsupported: {reason} ({named}{more})"
    if rest := sum(ops.total() for _, ops in ranked[_SHOWN_REASONS:]):
        yield f"{rest} unsupported for other reasons"
