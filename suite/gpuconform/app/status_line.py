"""Says what a command is doing, where the amount of work left depends on what it will find."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator

from tqdm import tqdm

from gpuconform.core.errors import one_line

_SECONDS_BETWEEN_LOOKS, _SECONDS_BETWEEN_LINES = 1, 20


@contextlib.contextmanager
def status_line() -> Iterator[Callable[[str], None]]:
    """On a terminal it is one line that changes. Anywhere else, and under CI, it is a line now and then."""
    is_live = sys.stderr.isatty() and not os.environ.get("CI")
    ended = threading.Event()
    # A delay keeps tqdm from drawing by itself.
    with tqdm(bar_format="[{elapsed}] {desc}", leave=False, delay=0 if is_live else float("inf")) as line:

        def show() -> None:
            while not ended.wait(_SECONDS_BETWEEN_LOOKS if is_live else _SECONDS_BETWEEN_LINES):
                line.refresh() if is_live else print(line, file=sys.stderr, flush=True)

        (thread := threading.Thread(target=show, daemon=True)).start()
        try:
            yield lambda text: line.set_description_str(one_line(text, 100), refresh=False)
        finally:
            ended.set()
            thread.join()
