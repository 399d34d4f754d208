"""How far a run has come. Each of its processes appends a byte to one file for each unit of work done."""

import contextlib
import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from tqdm import tqdm

from gpuconform.core.trial import Trial
from gpuconform.planning.schedule import work_of

_SECONDS_BETWEEN_LOOKS, _SECONDS_BETWEEN_LINES = 0.5, 20
_BAR = "{percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left"
_LINE = "{percentage:.0f}% done in {elapsed}, about {remaining} left"


def counted(trials: Iterable[Trial], file: Path) -> Iterator[Trial]:
    """Each trial counts as done when the next one is asked for."""
    with file.open("ab", buffering=0) as progress:
        for trial in trials:
            yield trial
            # A full disk is for the workers to report, which name it.
            with contextlib.suppress(OSError):
                progress.write(bytes(work_of(trial)))


class Display:
    """A bar on a terminal. Anywhere else, and under CI, a plain line now and then."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._folder = tempfile.TemporaryDirectory()
        self.file = Path(self._folder.name, "progress")
        self.file.touch()
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._show, daemon=True)

    def start(self) -> None:
        # pytest takes over the standard streams while a batch runs.
        self._stream = os.fdopen(os.dup(2), "w", encoding=sys.stderr.encoding, errors="replace")
        self._thread.start()

    def stop(self) -> None:
        self._ended.set()
        if self._thread.is_alive():
            self._thread.join()
        self._folder.cleanup()

    def _show(self) -> None:
        with self._stream:
            (self._bar if self._stream.isatty() and not os.environ.get("CI") else self._lines)()

    def _bar(self) -> None:
        looks = {"bar_format": _BAR, "leave": False, "dynamic_ncols": True, "smoothing": 0, "miniters": 0}
        with tqdm(total=self._total, file=self._stream, **looks) as bar:
            while not self._ended.wait(_SECONDS_BETWEEN_LOOKS):
                bar.update(self.file.stat().st_size - bar.n)

    def _lines(self) -> None:
        started = time.monotonic()
        while not self._ended.wait(_SECONDS_BETWEEN_LINES):
            done, elapsed = self.file.stat().st_size, time.monotonic() - started
            print(
                tqdm.format_meter(done, self._total, elapsed, bar_format=_LINE), file=self._stream, flush=True
            )
