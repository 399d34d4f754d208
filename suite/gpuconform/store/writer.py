"""Writes results as a run goes, so that a killed run keeps the trials that it finished."""

import time
import uuid
from collections.abc import Sequence

import pyarrow as pa

from gpuconform.store.files import Row, Store
from gpuconform.store.schema import SCHEMAS

# A piece this long is as quick to read as a longer one, and takes a few milliseconds to rewrite.
_ROWS_PER_PIECE = 8000
# Over a network a write is slow, so it waits until it would cost only this share of the run.
_REMOTE_TIME_SHARE = 0.05


class ResultsWriter:
    """Rewrites its current piece after each trial. Its pieces are its own, so it needs no lock."""

    def __init__(self, store: Store, run_id: str, folder: str) -> None:
        self._store, self._run_id, self._folder = store, run_id, folder
        self._next_write = 0.0
        self._begin_piece()

    def _begin_piece(self) -> None:
        self._piece = f"{self._folder}/{uuid.uuid4().hex[:12]}"
        self._table = SCHEMAS["results"].empty_table()
        self._waiting: list[Row] = []

    def add(self, rows: Sequence[Row]) -> None:
        self._waiting += rows
        if self._store.is_local or time.monotonic() >= self._next_write:
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        started = time.monotonic()
        added = pa.Table.from_pylist(self._waiting, SCHEMAS["results"])
        self._table, self._waiting = pa.concat_tables([self._table, added]).combine_chunks(), []
        self._store.write("results", self._run_id, self._piece, self._table)
        self._next_write = started + (time.monotonic() - started) / _REMOTE_TIME_SHARE
        if self._table.num_rows >= _ROWS_PER_PIECE:
            self._begin_piece()
