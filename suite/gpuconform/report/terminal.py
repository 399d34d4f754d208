"""What a run says in the terminal."""

from collections.abc import Iterator

from gpuconform.core.configuration import Description
from gpuconform.core.errors import one_line
from gpuconform.core.status import Status
from gpuconform.core.tally import Tally
from gpuconform.store.files import Row

_DIFF_LINES = 14
_SHOWN_NOTES = 10


def describe_finding(row: Row) -> Iterator[str]:
    *history, victim = row["trigger"]
    yield f"{row['kind']} {row['finding_id']} on {row['target']}, in {len(row['case_ids'])} case(s)"
    yield f"  case:   {one_line(victim)}  (mode {row['mode']}, toggle {row['toggle']})"
    if history:
        yield f"  after:  {one_line(' ; '.join(history), 400)}"
    yield f"  result: {one_line(row['message'], 600)}"
    if row.get("shader_diff"):
        yield f"  cause:  {row['summary']}"
        yield f"  key:    {one_line(row['key'], 200)}"
        yield from (
            f"    {one_line(line, 160)}" for line in row["shader_diff"].splitlines()[2:][:_DIFF_LINES]
        )
    if status := row.get("reference_status"):
        yield f"  the reference gives: {status}"
    if row["reason"]:
        yield f"  known:  {one_line(row['reason'])}"
    yield f"  replay: {row['replay']}"


def describe_failures(tally: Tally) -> Iterator[str]:
    for row in tally.findings:
        if not row["expected"]:
            yield from describe_finding(row)
    yield from map(one_line, tally.unexpected_passes)


def summarize(total: Tally, found: Description, *, detailed: bool = False) -> Iterator[str]:
    """With `detailed`, every finding in full. Otherwise a line for each new one, and a count of the known."""
    yield f"{total.target} ({found.version}) on {found.environment}"
    counts = [f"{total.counts[status]} {status}" for status in Status if total.counts[status]]
    yield f"  {', '.join(counts) or 'no results'}"
    if total.open_results:
        yield f"  {total.open_results} of them differ only where WGSL leaves the result open"
    for row in total.findings:
        if detailed:
            yield from (f"  {line}" for line in describe_finding(row))
        elif not row["expected"]:
            yield f"  NEW {row['kind']} {row['finding_id']}: {one_line(row['summary'], 200)}"
    if known := [row for row in total.findings if row["expected"]]:
        yield f"  {len(known)} known finding(s), in {', '.join(sorted({row['op'] for row in known}))}"
    yield from (f"  UNEXPECTED PASS {one_line(line, 300)}" for line in total.unexpected_passes)
    yield from (f"  note: {one_line(note, 300)}" for note in total.notes[:_SHOWN_NOTES])
    if not total.judged_any:
        yield f"  nothing could be judged: {one_line(total.refusal or 'no trial ran', 400)}"
