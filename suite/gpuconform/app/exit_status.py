"""How an exception ends a command: never with 1, which means that a fault was found."""

import os
import sys
import traceback

from gpuconform.core.errors import USER_ERRORS, one_line

NOT_JUDGED, INTERRUPTED = 2, 130

# The system's own words name the file and the cause, such as a full disk.
ONE_LINE_ERRORS = (*USER_ERRORS, OSError)
TROUBLE = "gpuconform_trouble"
"""The attribute of a pytest report that holds such an error's line."""


def report(error: BaseException) -> int:
    """Say what happened, and return the exit status."""
    if isinstance(error, KeyboardInterrupt):
        return INTERRUPTED
    if isinstance(error, BrokenPipeError):
        # The reader has left, as `head` does. Python would otherwise fail again in its last flush.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    elif isinstance(error, ONE_LINE_ERRORS):
        print(f"gpuconform: {one_line(error, 4000)}", file=sys.stderr)
    else:
        traceback.print_exception(error)
        print("gpuconform: this is an error of gpuconform itself, not a finding", file=sys.stderr)
    return NOT_JUDGED
