"""What a joined night comes to: its summary in Markdown, and its exit status."""

from collections.abc import Iterator, Sequence

from gpuconform.app.nightly.join import Night
from gpuconform.app.nightly.roll_call import StoredShards
from gpuconform.core.status import Status
from gpuconform.report.diff import markdown
from gpuconform.report.diff.changes import Comparison
from gpuconform.report.diff.markdown import code, table, warnings
from gpuconform.report.diff.report import Diff
from gpuconform.report.diff.wording import counted
from gpuconform.store.parts import Part, previous
from gpuconform.store.reader import Reader

_FINDINGS_SHOWN = 40


class Conclusion:
    def __init__(self, night: Night) -> None:
        self._night, self._reader, self._found = night, Reader(night.store), night.stored_shards()
        self._required = [found for found in self._found if not found.job.optional]
        self._comparisons = {found.job: list(self._compare(found)) for found in self._found}

    def _parts(self, found: StoredShards) -> list[Part]:
        mine = {(row["target"], row["environment"]) for row in found.shards}
        return [p for p in self._reader.runs.get(self._night.run_id, []) if (p.target, p.environment) in mine]

    def _compare(self, found: StoredShards) -> Iterator[Comparison]:
        """Only like with like: an old release or a new platform is no regression of the others."""
        for part in self._parts(found):
            alike = (
                other
                for other in self._reader.parts
                if (other.target, other.adapter, other.subgroup_size)
                == (part.target, part.adapter, part.subgroup_size)
                and other.counts.total()
            )
            if before := previous(part, alike):
                yield Comparison(self._reader, before, part)

    @property
    def _faults(self) -> list[str]:
        broken = sum(c.broken_cases for found in self._required for c in self._comparisons[found.job])
        unexpected = sum(found.count("unexpected") for found in self._required)
        said = {
            f"{counted(broken, 'case')} broke": broken,
            counted(unexpected, "unexpected result"): unexpected,
        }
        return [words for words, count in said.items() if count]

    @property
    def _gaps(self) -> list[str]:
        short = sum(bool(self._night.problems[found.job]) for found in self._required)
        return [f"{counted(short, 'job')} lost or not whole"] if short else []

    @property
    def exit_status(self) -> int:
        return 1 if self._faults else 2 if self._gaps else 0

    def summary(self) -> str:
        return "\n\n".join(self._blocks()).rstrip() + "\n"

    def _blocks(self) -> Iterator[str]:
        night, trouble = self._night, self._faults + self._gaps
        yield f"# ❌ Nightly: {', '.join(trouble)}" if trouble else "# ✅ Nightly: nothing unexpected"
        yield f"Run {code(night.run_id)} in {code(night.store.name)}, with seed {night.settings.seed}."
        rows = [self._cells(found) for found in self._found]
        yield from table(("Job", "State", "Passes", "Failures", "Unexpected", "Compared with"), rows, 0)
        yield from self._unexpected_findings()
        comparisons = [c for each in self._comparisons.values() for c in each if c.cases_in_common]
        report = Diff(sorted(comparisons, key=lambda comparison: not comparison.broken_cases), [])
        yield from warnings(night.notes)
        if comparisons:
            yield "---\n\nAgainst the previous comparable run of each job:"
            yield markdown.render(report, self._reader.damaged)
        else:
            yield from warnings(f"{path} is unreadable: {why}" for path, why in self._reader.damaged.items())
            yield "There is no earlier run to compare with."

    def _cells(self, found: StoredShards) -> Sequence[str]:
        job, problems = found.job, self._night.problems[found.job]
        mark = "⚠️" if job.optional else "❌"
        state = "lost" if not found.shards else "; ".join(problems)
        failures = sum(found.count(status) for status in Status if status.fails)
        return (
            f"{code(job.name)} (optional)" if job.optional else code(job.name),
            f"{mark} **{state}**" if problems else "whole",
            *(f"{count:,}" for count in (found.count(Status.PASS), failures, found.count("unexpected"))),
            ", ".join(code(comparison.before.run_id) for comparison in self._comparisons[job]) or "nothing",
        )

    def _unexpected_findings(self) -> Iterator[str]:
        rows = [
            (code(found.job.name), code(row["finding_id"]), code(row["summary"]), code(row["replay"], 600))
            for found in self._found
            for part in self._parts(found)
            for row in self._reader.findings(part).values()
            if not row["expected"]
        ]
        if rows:
            yield "## Unexpected findings"
            yield from table(("Job", "Finding", "Summary", "Replay"), rows[:_FINDINGS_SHOWN], len(rows))
