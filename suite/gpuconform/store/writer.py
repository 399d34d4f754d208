"""Writes results as a run goes, so that a killed run keeps the trials that it finished."""

import contextlib
import threading
import time
import uuid
from collections.abc import Sequence

import pyarrow as pa

from gpuconform.core.errors import BadInput
from gpuconform.store.files import Row, Store
from gpuconform.store.schema import SCHEMAS

# A piece this long is as quick to read as a longer one, and takes a few milliseconds to rewrite.
_ROWS_PER_PIECE = 8000
# The pause after a write holds writing to this share of a run: a blink on a disk, longer over a network.
_TIME_SHARE = 0.02


class ResultsWriter:
    """Rewrites its current piece soon after each trial, however long the next one takes."""

    def __init__(self, store: Store, run_id: str, folder: str) -> None:
        self._store, self._run_id, self._folder = store, run_id, folder
        self._next_write = 0.0
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        self._waiting: list[Row] = []
        self._begin_piece()

    def _begin_piece(self) -> None:
        self._piece = f"{self._folder}/{uuid.uuid4().hex[:12]}"
        self._table = SCHEMAS["results"].empty_table()

    def add(self, rows: Sequence[Row]) -> None:
        with self._lock:
            self._waiting += rows
            if self._timer is None:
                self._timer = threading.Timer(self._next_write - time.monotonic(), self._try_to_flush)
                self._timer.start()

    def _try_to_flush(self) -> None:
        # The rows stay waiting, so the flush that ends the job meets the same error and reports it.
        with contextlib.suppress(OSError, BadInput):
            self.flush()

    def flush(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
                self._timer = None
            if self._waiting:
                self._write()

    def _write(self) -> None:
        started = time.monotonic()
        added = pa.Table.from_pylist(self._waiting, SCHEMAS["results"])
        table = pa.concat_tables([self._table, added]).combine_chunks()
        self._store.write("results", self._run_id, self._piece, table)
        self._table, self._waiting = table, []
        self._next_write = started + (time.monotonic() - started) / _TIME_SHARE
        if table.num_rows >= _ROWS_PER_PIECE:
            self._begin_piece()
