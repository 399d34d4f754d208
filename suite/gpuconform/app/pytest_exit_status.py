"""Keeps pytest's exit status 1 for faults that were found, and gives Ctrl-C its usual 130."""

from collections.abc import Generator

import pytest

from gpuconform.app import exit_status
from gpuconform.core.errors import one_line


class Interruptions:
    """A plugin for one session."""

    def __init__(self) -> None:
        self.was_interrupted = False

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # pytest and xdist stop a session with subclasses of it.
        self.was_interrupted |= excinfo.type is KeyboardInterrupt

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # A second Ctrl-C can break a lock that the first was releasing.
        self.was_interrupted |= isinstance(excinfo.value.__context__, KeyboardInterrupt)


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, int, int]:
    config.pluginmanager.register(session := Interruptions())
    try:
        status = yield
    except (pytest.UsageError, SystemExit):
        raise
    except BaseException as error:
        return exit_status.report(error)
    return exit_status.INTERRUPTED if session.was_interrupted else status


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    call: pytest.CallInfo[None],
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if call.excinfo and isinstance(call.excinfo.value, exit_status.ONE_LINE_ERRORS):
        setattr(report, exit_status.TROUBLE, one_line(call.excinfo.value, 4000))
        report.longrepr = f"gpuconform: {getattr(report, exit_status.TROUBLE)}"
    return report
