"""How far a command has come. Each process of a run appends a byte to one file for each unit of work done."""

import contextlib
import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from tqdm import tqdm

from gpuconform.core.errors import one_line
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


class _Ticker:
    """On a terminal, one line that changes. Anywhere else, and under CI, a plain line now and then."""

    def __init__(self) -> None:
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._show, daemon=True)

    def text(self, elapsed: float, columns: int | None) -> str:
        """`columns` is the terminal's width, if there is one."""
        raise NotImplementedError

    def start(self) -> None:
        # pytest takes over the standard streams while a batch runs.
        self._stream = os.fdopen(os.dup(2), "w", encoding=sys.stderr.encoding, errors="replace")
        self._thread.start()

    def stop(self) -> None:
        self._ended.set()
        if self._thread.is_alive():
            self._thread.join()

    def _show(self) -> None:
        is_live, started = self._stream.isatty() and not os.environ.get("CI"), time.monotonic()
        looks = {"bar_format": "{desc}", "leave": False, "dynamic_ncols": True, "disable": not is_live}
        with self._stream, tqdm(file=self._stream, **looks) as line:
            while not self._ended.wait(_SECONDS_BETWEEN_LOOKS if is_live else _SECONDS_BETWEEN_LINES):
                elapsed = time.monotonic() - started
                if is_live:
                    line.set_description_str(self.text(elapsed, line.format_dict["ncols"]))
                else:
                    print(self.text(elapsed, None), file=self._stream, flush=True)


class Display(_Ticker):
    """For a run, whose work is known beforehand."""

    def __init__(self, total: int) -> None:
        super().__init__()
        self._total, self._folder = total, tempfile.TemporaryDirectory()
        self.file = Path(self._folder.name, "progress")
        self.file.touch()

    def text(self, elapsed: float, columns: int | None) -> str:
        done, looks = self.file.stat().st_size, _BAR if columns else _LINE
        return str(tqdm.format_meter(done, self._total, elapsed, columns, bar_format=looks))

    def stop(self) -> None:
        super().stop()
        self._folder.cleanup()


class StepDisplay(_Ticker):
    """For a command whose next steps depend on what it finds, so that only this one has a time left."""

    _step, _step_began = "", 0.0

    def tell(self, step: str, done: int = 0, total: int = 0) -> None:
        if done:
            left = tqdm.format_interval((time.monotonic() - self._step_began) * (total - done) / done)
            step += f": {done} of {total} done, about {left} left in this step"
        else:
            self._step_began = time.monotonic()
        self._step = one_line(step, 160)

    def text(self, elapsed: float, columns: int | None) -> str:
        return f"[{tqdm.format_interval(elapsed)}] {self._step}"
