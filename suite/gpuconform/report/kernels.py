"""What the terminal says of kernels: how two builds' differ, and how much of their text is reached."""

import difflib
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from gpuconform.core.errors import one_line
from gpuconform.store.files import Row

_DIFFS_SHOWN, _DIFF_LINES, _TEXTS_SHOWN = 12, 10, 10


def changed(kernels: Sequence[Row], unreached: Sequence[str]) -> Iterator[str]:
    for row in kernels[:_DIFFS_SHOWN]:
        yield f"kernel {one_line(row['kernel'])} {_how(row)} in {len(row['case_ids']):,} case(s)"
        yield from (f"    {one_line(line, 160)}" for line in _diff(row)[:_DIFF_LINES])
    if rest := kernels[_DIFFS_SHOWN:]:
        yield f"{len(rest)} more kernels changed: {one_line(', '.join(row['kernel'] for row in rest))}"
    if unreached:
        yield f"WARNING: no case reaches {len(unreached)} changed piece(s) of shader text"
        yield from (f"    {one_line(text, 160)}" for text in unreached[:_TEXTS_SHOWN])


def _how(row: Row) -> str:
    if not (row["shader_before"] and row["shader_after"]):
        return "no longer runs" if row["shader_before"] else "now runs"
    return "has another cache key" if row["shader_before"] == row["shader_after"] else "changed"


def _diff(row: Row) -> list[str]:
    if row["shader_before"] == row["shader_after"]:
        return [f"- {row['key_before']}", f"+ {row['key_after']}"]
    before, after = row["shader_before"].splitlines(), row["shader_after"].splitlines()
    lines = list(difflib.unified_diff(before, after, n=0))[2:] if before and after else []
    return [line for line in lines if not line.startswith("@@")]


def coverage(title: str, kernels: Sequence[Row], *, with_texts: bool) -> Iterator[str]:
    reached, total = (sum(row[column] for row in kernels) for column in ("reached", "total"))
    yield f"{title} reaches {reached / total:.1%} of the library's {total:,} bytes of shader text"
    for row in sorted(
        (row for row in kernels if row["missed"]), key=lambda row: row["reached"] - row["total"]
    ):
        share, missed = row["reached"] / row["total"], row["total"] - row["reached"]
        yield f"  {one_line(row['kernel']):<44}{share:5.0%}, {missed:,} bytes missed"
        yield from (f"      {one_line(text, 200)}" for text in row["missed"] if with_texts)


def ways(target: str, results: pa.Table, *, with_texts: bool) -> Iterator[str]:
    """How the branches and loops went, in the steps that the simulator ran."""
    taken, missed = (
        set(pc.list_flatten(results[f"ways_{kind}"]).to_pylist()) for kind in ("taken", "missed")
    )
    if taken:
        total = len(taken | missed)
        yield f"{target}: in the simulator, branches and loops went {len(taken):,} of their {total:,} ways"
        yield from (f"      {one_line(way, 200)}" for way in sorted(missed - taken) if with_texts)
