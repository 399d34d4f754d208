"""The store's read side: its runs, and the verdicts and findings of each."""

import functools
from collections import defaultdict
from datetime import datetime

import pyarrow as pa

from gpuconform.core.errors import BadInput, one_line, one_of
from gpuconform.store.files import Row, Store
from gpuconform.store.merging import merged_findings
from gpuconform.store.parts import Part, join_shards
from gpuconform.store.scan import Kept, Scanner
from gpuconform.store.schema import SCHEMAS
from gpuconform.store.sql import query

_ORIGIN = ("run_id", "target", "environment")
_VERDICT = ("trial_id", "step", "case_id", "op", "mode", "toggle", "status", "expected", "message")
_RESULT_COLUMNS = (*_ORIGIN, *_VERDICT, "mixed", "error_ratio", "seconds")
_BULKY = ("evidence", "shader_used", "shader_due", "shader_diff", "graph")
_FINDING_COLUMNS = [column for column in SCHEMAS["findings"].names if column not in _BULKY]


class Reader:
    """It keeps what it has read, so make a new one to see later writes."""

    def __init__(self, store: Store, kept: Kept | None = None) -> None:
        """Readers that share `kept` open each run's small files once, which saves seconds on a year's."""
        self.store, self._kept = store, {} if kept is None else kept
        self.scanner = Scanner(store)
        self._results = functools.lru_cache(maxsize=2)(self._read_results)
        self._findings = functools.lru_cache(maxsize=32)(self._read_findings)

    @property
    def damaged(self) -> dict[str, str]:
        """The files met so far that could not be read, each with the reason."""
        return dict(self.scanner.damaged)

    @functools.cached_property
    def parts(self) -> list[Part]:
        """Of every run, oldest first."""
        return join_shards(self.scanner.read_changed("runs", None, self._kept).to_pylist())

    @functools.cached_property
    def runs(self) -> dict[str, list[Part]]:
        """The parts of each run, by its id, oldest first."""
        runs = defaultdict(list)
        for part in self.parts:
            runs[part.run_id].append(part)
        return dict(runs)

    def run(self, run_id: str | None) -> list[Part]:
        """The parts of one run, or of the latest."""
        if not self.parts:
            raise BadInput(f"{self.store.name} holds no run; make one with `gpuconform run`")
        return self.runs[one_of("run", run_id or self.parts[-1].run_id, self.runs)]

    def results(self, run_id: str) -> pa.Table:
        """Without the columns about shaders."""
        return self._results(run_id)

    def findings(self, part: Part) -> dict[str, Row]:
        """By id, with shards joined, and without evidence, shaders or graph."""
        rows = self._findings(part.run_id)
        return merged_findings(
            r for r in rows if (r["target"], r["environment"]) == (part.target, part.environment)
        )

    def sightings(self, finding_id: str) -> list[Part]:
        """The parts that have this finding, oldest first."""
        seen = query(
            "SELECT run_id, target, environment FROM findings WHERE finding_id = $id",
            {"id": finding_id},
            findings=self._finding_index,
        )
        origins = {tuple(row.values()) for row in seen.to_pylist()}
        return [part for part in self.parts if tuple(part.origin.values()) in origins]

    @functools.cached_property
    def first_seen(self) -> dict[str, datetime]:
        """When each finding first showed, by its id."""
        starts = pa.table(
            [list(self.runs), [parts[0].started_at for parts in self.runs.values()]],
            schema=pa.schema(map(SCHEMAS["runs"].field, ("run_id", "started_at"))),
        )
        sql = "SELECT finding_id, min(started_at) FROM findings JOIN starts USING (run_id) GROUP BY 1"
        ids, times = query(sql, findings=self._finding_index, starts=starts).columns
        return dict(zip(ids.to_pylist(), times.cast(starts["started_at"].type).to_pylist(), strict=True))

    def finding(self, finding_id: str, run_id: str | None = None) -> Row:
        """Its newest row, evidence included."""
        finding_id = finding_id.strip()
        if seen := [part for part in self.sightings(finding_id) if run_id in (None, part.run_id)]:
            return self.finding_in(seen[-1], finding_id)
        place = self.store.name if run_id is None else f"run {run_id} of {self.store.name}"
        unread = "".join(f"; {path} is unreadable" for path in self.damaged)
        raise BadInput(f"there is no finding {one_line(finding_id, 100)!r} in {place}{unread}")

    def finding_in(self, part: Part, finding_id: str) -> Row:
        joined = self.findings(part).get(finding_id)
        where = part.origin | {"finding_id": finding_id, "shard": joined["shard"] if joined else ""}
        whole = self.scanner.read("findings", part.run_id, where=where).to_pylist()
        if not (joined and whole):
            raise BadInput(f"finding {finding_id} of run {part.run_id} is in an unreadable file")
        return dict(whole[0]) | joined

    @functools.cached_property
    def _finding_index(self) -> pa.Table:
        return self.scanner.read_changed("findings", (*_ORIGIN, "finding_id"), self._kept)

    def _read_results(self, run_id: str) -> pa.Table:
        return self.scanner.read("results", run_id, _RESULT_COLUMNS)

    def _read_findings(self, run_id: str) -> list[Row]:
        return self.scanner.rows("findings", run_id, _FINDING_COLUMNS)
