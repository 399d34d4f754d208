"""An object that lives in a child process, so that its crash or hang is only an exception here."""

import contextlib
import ctypes
import math
import os
import pickle
import pkgutil
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Generator, Mapping
from enum import Enum
from types import SimpleNamespace
from typing import IO, Any

import psutil

from gpuconform.core.errors import USER_ERRORS, one_line

_PR_SET_PDEATHSIG = 1
_CATCH_UP_SECONDS = 300
_SECONDS_BETWEEN_LOOKS = 0.2
_LAST_WORDS_BYTES = 4000
# It reaches into a new block of the disk. Zeros are no part of the text that is read back.
_PROBE = bytes(4096)
_SECONDS_OF_A_LARGE_REQUEST = 0.05
_IDLE_BYTES = 256 << 20
# What onnxruntime logs at every step, which says nothing about a death.
_ROUTINE_LOG = re.compile(r"\[[VI]:onnxruntime.*|End ===")


_Reply = Enum("_Reply", "YIELDED RETURNED RAISED")


class WorkerDied(Exception):
    """The process ended during a call. The next call starts a new one."""


class WorkerHung(WorkerDied):
    """The process did not answer in time, and was killed."""


class _Watchdog:
    """Kills a process at a deadline. A timer for each answer would cost more than most steps do."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.deadline, self.struck = math.inf, False
        threading.Thread(target=self._watch, args=(process,), daemon=True).start()

    def _watch(self, process: subprocess.Popen[bytes]) -> None:
        while process.returncode is None:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            if time.monotonic() > self.deadline:
                self.struck = True
                process.kill()


class Worker:
    def __init__(self, factory: str, *arguments: object, environment: Mapping[str, str] = {}) -> None:
        """`factory` is `module:name`. Only the child imports it."""
        self._recipe = (factory, arguments)
        self._environment = environment
        self._child: tuple[subprocess.Popen[bytes], IO[bytes], _Watchdog] | None = None
        self._is_busy = self._is_ready = False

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
            self._child, self._is_ready = (process, log, _Watchdog(process)), False
            self._request(self._recipe)

    def call(self, method: str, *arguments: object, timeout: float) -> Any:
        self.begin(method, *arguments)
        return self.receive(timeout)

    def begin(self, method: str, *arguments: object) -> None:
        """`receive` then gives the result or, of a generator, each item. What is left runs on unheard."""
        if self._is_ready:
            # A death in what was left of the last call is not the next one's doing.
            with contextlib.suppress(WorkerDied):
                self._catch_up()
        self.start()
        self._catch_up()
        self._is_ready = True
        self._request((method, arguments))

    def _request(self, request: object) -> None:
        assert self._child is not None
        assert self._child[0].stdin is not None
        self._is_busy = True
        # If the child is gone, the wait for its answer says how it ended.
        with contextlib.suppress(BrokenPipeError):
            _send(request, self._child[0].stdin)

    def _catch_up(self) -> None:
        try:
            while self._is_busy:
                self.receive(_CATCH_UP_SECONDS)
        except BaseException:
            self.close()
            raise

    def receive(self, timeout: float) -> Any:
        assert self._child is not None
        process, log, watchdog = self._child
        assert process.stdout is not None
        watchdog.deadline = time.monotonic() + timeout
        try:
            reply, content = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            ending = f"{_describe_exit(process.wait())}{_last_words(log)}"
            try:
                _check_room(log.fileno())
            finally:
                self.close()
            raise (
                WorkerHung(f"no answer in {timeout:g} s") if watchdog.struck else WorkerDied(ending)
            ) from None
        finally:
            watchdog.deadline = math.inf
        self._is_busy = reply is _Reply.YIELDED
        if reply is _Reply.RAISED:
            raise content
        return content

    def close(self) -> None:
        if self._child is not None:
            (process, log, _), self._child, self._is_busy = self._child, None, False
            with contextlib.suppress(OSError), log, process:
                process.kill()


def _send(message: object, pipe: IO[bytes]) -> None:
    # Nothing is written unless all of it pickles, and yet no large array is copied.
    parts: list[bytes] = []
    pickle.dump(message, SimpleNamespace(write=parts.append), pickle.HIGHEST_PROTOCOL)
    pipe.writelines(parts)
    pipe.flush()


def _describe_exit(code: int) -> str:
    return f"killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"


def _last_words(log: IO[bytes]) -> str:
    log.seek(max(0, log.seek(0, os.SEEK_END) - _LAST_WORDS_BYTES))
    words = one_line(_ROUTINE_LOG.split(_as_text(log.read()))[-1], _LAST_WORDS_BYTES // 8)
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
    served = item = None
    while True:
        try:
            name, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            os._exit(0)
        started = time.monotonic()
        try:
            _empty_log()
            if served is None:
                served, answer = pkgutil.resolve_name(name)(*arguments), None
            elif isinstance(answer := getattr(served, name)(*arguments), Generator):
                for item in answer:
                    _empty_log()
                    _send((_Reply.YIELDED, item), answers)
                answer = None
            _send((_Reply.RETURNED, answer), answers)
        except (*USER_ERRORS, OSError) as error:
            _send((_Reply.RAISED, error), answers)
        except Exception:
            _send((_Reply.RAISED, RuntimeError(f"in a worker:\n{traceback.format_exc()}")), answers)
        # An idle worker holds no tensors.
        arguments = answer = item = None
        if time.monotonic() - started > _SECONDS_OF_A_LARGE_REQUEST:
            _give_back_memory()


def _give_back_memory() -> None:
    """glibc would keep all that the largest request took, in each of a run's dozen workers."""
    if sys.platform == "linux" and psutil.Process().memory_info().rss > _IDLE_BYTES:
        ctypes.CDLL(None).malloc_trim(0)


def _check_room(log: int) -> None:
    """Native code ignores a failed write, and a log that is cut short would pass for a finding."""
    try:
        os.lseek(log, 0, os.SEEK_END)
        os.write(log, _PROBE)
        os.write(log, b"\0")
    except OSError as error:
        raise OSError(
            error.errno, f"{error.strerror} in the temporary folder", tempfile.gettempdir()
        ) from None


def _empty_log() -> None:
    os.ftruncate(2, os.lseek(2, 0, os.SEEK_SET))


def read_log() -> str:
    """In a worker: what it has written to standard error since its last reply."""
    _check_room(2)
    os.lseek(2, 0, os.SEEK_SET)
    return _as_text(os.read(2, os.fstat(2).st_size))


def _as_text(log: bytes) -> str:
    """On Windows onnxruntime logs in UTF-16, between others' narrow text. Without zeros, both are ASCII."""
    return log.replace(b"\0", b"").decode(errors="replace").replace("\r\n", "\n")
