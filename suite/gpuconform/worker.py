"""An object that lives in a child process, so that its crash or hang is only an exception here."""

import contextlib
import ctypes
import os
import pickle
import pkgutil
import re
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Mapping
from typing import IO, Any

from gpuconform.errors import USER_ERRORS, one_line

_PR_SET_PDEATHSIG = 1
_CATCH_UP_SECONDS = 300
_LAST_WORDS_BYTES = 4000
# What onnxruntime logs at every step, which says nothing about a death.
_ROUTINE_LOG = re.compile(r"\[[VI]:onnxruntime.*|End ===")


class WorkerDied(Exception):
    """The process ended during a call. The next call starts a new one."""


class WorkerHung(WorkerDied):
    """The process did not answer in time, and was killed."""


class Worker:
    def __init__(self, factory: str, *arguments: object, environment: Mapping[str, str] = {}) -> None:
        """`factory` is `module:name`. Only the child imports it."""
        self._recipe = (factory, arguments)
        self._environment = environment
        self._child: tuple[subprocess.Popen[bytes], IO[bytes]] | None = None
        self._is_busy = False

    def start(self) -> None:
        """Begin to start up, without waiting."""
        if self._child is None:
            log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            process = subprocess.Popen(
                # -P keeps a user's own `onnx.py`, say, in the working folder off the path.
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({os.getpid()})"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env={"OPENBLAS_NUM_THREADS": "1", **os.environ, **self._environment},
            )
            self._child = process, log
            self._hand_over(self._recipe)

    def call(self, method: str, *arguments: object, timeout: float) -> Any:
        self._catch_up()
        return self._exchange((method, arguments), timeout)

    def post(self, method: str, *arguments: object) -> None:
        """Begin a call without waiting for it. If it fails, the next call raises that."""
        self._catch_up()
        self._hand_over((method, arguments))

    def _hand_over(self, request: object) -> None:
        assert self._child is not None
        assert self._child[0].stdin is not None
        self._is_busy = True
        # If the child is gone, the wait for its answer says how it ended.
        with contextlib.suppress(BrokenPipeError):
            _send(request, self._child[0].stdin)

    def _catch_up(self) -> None:
        self.start()
        if self._is_busy:
            try:
                self._exchange(None, _CATCH_UP_SECONDS)
            except BaseException:
                self.close()
                raise
            self._is_busy = False

    def _exchange(self, request: object | None, timeout: float) -> Any:
        """Without a request, it waits for the answer to what was handed over."""
        assert self._child is not None
        process, log = self._child
        assert process.stdin is not None
        assert process.stdout is not None
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            process.kill()

        watchdog = threading.Timer(timeout, expire)
        watchdog.start()
        try:
            if request is not None:
                # The child shares this offset, so its next words start the file afresh.
                log.truncate(log.seek(0))
                _send(request, process.stdin)
            succeeded, answer = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            ending = f"{_describe_exit(process.wait())}{_last_words(log)}"
            self.close()
            raise (
                WorkerHung(f"no answer in {timeout:g} s") if expired.is_set() else WorkerDied(ending)
            ) from None
        finally:
            watchdog.cancel()
        if not succeeded:
            raise answer
        return answer

    def close(self) -> None:
        if self._child is not None:
            (process, log), self._child = self._child, None
            with contextlib.suppress(OSError), log, process:
                process.kill()


def _send(message: object, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


def _describe_exit(code: int) -> str:
    return f"killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"


def _last_words(log: IO[bytes]) -> str:
    log.seek(max(0, log.seek(0, os.SEEK_END) - _LAST_WORDS_BYTES))
    words = one_line(_ROUTINE_LOG.split(log.read().decode(errors="replace"))[-1], _LAST_WORDS_BYTES // 8)
    return f"; last output: {words}" if words else ""


def die_with_parent(parent: int) -> None:
    """Even in the middle of a native call. Elsewhere than on Linux, a worker ends when its pipe closes."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)


def serve(parent: int) -> None:
    die_with_parent(parent)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Native code prints to standard output, so answers go through a private copy of it.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    served = None
    while True:
        try:
            name, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            os._exit(0)
        try:
            if served is None:
                served, answer = pkgutil.resolve_name(name)(*arguments), None
            else:
                answer = getattr(served, name)(*arguments)
            _send((True, answer), answers)
        except USER_ERRORS as error:
            _send((False, error), answers)
        except Exception:
            _send((False, RuntimeError(f"in a worker:\n{traceback.format_exc()}")), answers)
