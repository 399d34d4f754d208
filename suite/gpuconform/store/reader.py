"""The store's read side: its runs, and the verdicts and findings of each."""

import functools
from collections import defaultdict

import pyarrow as pa
from pyarrow import fs

from gpuconform.core.errors import BadInput, one_line, one_of
from gpuconform.store.files import Row, Store
from gpuconform.store.merging import merged_findings
from gpuconform.store.parts import Part, join_shards
from gpuconform.store.scan import Kept, Scanner
from gpuconform.store.schema import SCHEMAS
from gpuconform.store.sql import query

_ORIGIN = ("run_id", "target", "environment")
_WHAT_RAN = ("trial_id", "step", "case_id", "op", "mode", "toggle", "mixed", "seconds")
_VERDICT_COLUMNS = (*_WHAT_RAN, "status", "expected", "message", "finding_id", "signature", "error_ratio")
_BULKY = ("evidence", "shader_used", "shader_due", "shader_diff", "shaders", "hazard_shader", "graph")
_FINDING_COLUMNS = [column for column in SCHEMAS["findings"].names if column not in _BULKY]

_SIGHTINGS = """
    SELECT finding_id, list_sort(list(DISTINCT place))
    FROM findings JOIN parts USING (run_id, target, environment) GROUP BY 1
"""


class Reader:
    """It keeps what it has read, so make a new one to see later writes."""

    def __init__(self, store: Store, kept: Kept | None = None) -> None:
        """Readers that share `kept` open each run's small files once, which saves seconds on a year's."""
        self.store, self._kept = store, {} if kept is None else kept
        self.scanner = Scanner(store)
        self._verdicts = functools.lru_cache(maxsize=16)(self._read_verdicts)
        self._findings = functools.lru_cache(maxsize=128)(self._read_findings)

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

    def require_store(self) -> None:
        """A mistyped location must not pass for a store without runs."""
        if self.store.exists or self.parts:
            return
        with self.store.failing_to("open"):
            found = self.store.filesystem.get_file_info(self.store.root).type
        problem = "does not exist" if found == fs.FileType.NotFound else "is not a store of gpuconform"
        raise BadInput(f"{self.store.name} {problem}; check --store, or make it with `gpuconform run`")

    def run(self, run_id: str | None) -> list[Part]:
        """The parts of one run, or of the latest."""
        self.require_store()
        if not self.parts:
            raise BadInput(f"{self.store.name} holds no run; make one with `gpuconform run`")
        return self.runs[one_of("run", run_id or self.parts[-1].run_id, self.runs)]

    def results(self, run_id: str) -> pa.Table:
        """Without the columns about shaders."""
        return self.scanner.read("results", run_id, (*_ORIGIN, *_VERDICT_COLUMNS))

    def verdicts(self, part: Part) -> pa.Table:
        """The results of one part."""
        return self._verdicts(part)

    def verdicts_of_case(self, part: Part, case_id: str) -> pa.Table:
        return self._read_verdicts(part, case_id=case_id)

    def ways(self, part: Part) -> pa.Table:
        """How the branches and loops went in each of its results."""
        return self.scanner.results_of(part, self.runs[part.run_id], ("ways_taken", "ways_missed"))

    def gaps(self, part: Part) -> str:
        """Empty if all that was planned ran, and its results can be read."""
        if part.gaps:
            return part.gaps
        missing = part.counts.total() - self.verdicts(part).num_rows
        return f"{missing:,} of its {part.counts.total():,} results cannot be read" if missing > 0 else ""

    def findings(self, part: Part) -> dict[str, Row]:
        """By id, with shards joined, and without evidence, shaders or graph."""
        return self._findings(part)

    def sightings(self, finding_id: str) -> list[Part]:
        """The parts that have this finding, oldest first."""
        return self.all_sightings.get(finding_id, [])

    @functools.cached_property
    def all_sightings(self) -> dict[str, list[Part]]:
        """By the id of each finding in the store."""
        if not (parts := self.parts):
            return {}
        ids, places = query(
            _SIGHTINGS,
            findings=self.scanner.read_changed("findings", (*_ORIGIN, "finding_id"), self._kept),
            parts=pa.Table.from_pylist([part.origin | {"place": n} for n, part in enumerate(parts)]),
        ).columns
        found = zip(ids.to_pylist(), places.to_pylist(), strict=True)
        return {finding_id: [parts[n] for n in numbers] for finding_id, numbers in found}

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
    def coverage(self) -> pa.Table:
        return self.scanner.read_changed("coverage", None, self._kept)

    def _read_verdicts(self, part: Part, **equal: str) -> pa.Table:
        return self.scanner.results_of(part, self.runs[part.run_id], _VERDICT_COLUMNS, **equal)

    def _read_findings(self, part: Part) -> dict[str, Row]:
        return merged_findings(self.scanner.rows("findings", part.run_id, _FINDING_COLUMNS, **part.origin))
