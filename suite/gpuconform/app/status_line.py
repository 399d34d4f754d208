"""Says what a command is doing, where the steps to come depend on what it will find."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator

from tqdm import tqdm

from gpuconform.core.errors import one_line

_SECONDS_BETWEEN_LOOKS, _SECONDS_BETWEEN_LINES = 1, 20


@contextlib.contextmanager
def status_line() -> Iterator[Callable[..., None]]:
    """On a terminal it is one line that changes. Anywhere else, and under CI, it is a line now and then."""
    is_live = sys.stderr.isatty() and not os.environ.get("CI")
    ended, step_began = threading.Event(), 0.0
    # A delay keeps tqdm from drawing by itself.
    with tqdm(bar_format="[{elapsed}] {desc}", leave=False, delay=0 if is_live else float("inf")) as line:

        def tell(step: str, done: int = 0, total: int = 0) -> None:
            nonlocal step_began
            text = one_line(step, 100)
            if done:
                left = tqdm.format_interval((time.monotonic() - step_began) * (total - done) / done)
                text += f": {done} of {total} done, about {left} left in this step"
            else:
                step_began = time.monotonic()
            line.set_description_str(text, refresh=False)

        def show() -> None:
            while not ended.wait(_SECONDS_BETWEEN_LOOKS if is_live else _SECONDS_BETWEEN_LINES):
                line.refresh() if is_live else print(line, file=sys.stderr, flush=True)

        (thread := threading.Thread(target=show, daemon=True)).start()
        try:
            yield tell
        finally:
            ended.set()
            thread.join()
