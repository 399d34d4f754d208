"""Makes a pytest session a run. The controller keeps the totals; xdist workers only run batches."""

import os
import pickle
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from gpuconform import summary
from gpuconform.errors import USER_ERRORS, one_line
from gpuconform.plan import Plan
from gpuconform.rig import Workers
from gpuconform.run import Run
from gpuconform.runner import Identity, Report, Runner
from gpuconform.settings import Settings, add_options
from gpuconform.worker import die_with_parent

REPORT = pytest.StashKey[Report]()

_SHARED = "gpuconform"
_ONLY_LISTING = ("collectonly", "markers", "showfixtures", "show_fixtures_per_test", "setupplan")
_RUNNER = pytest.StashKey[Runner]()
_PLAN = pytest.StashKey[Plan]()


class Controller:
    def __init__(self, run: Run, *, detailed: bool = False) -> None:
        self.run = run
        self._detailed = detailed

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_SHARED] = pickle.dumps((os.getpid(), self.run.identity))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if packed := getattr(report, _SHARED, None):
            self.run.record(pickle.loads(packed))
            # pytest keeps every report, and this one holds the findings' evidence.
            delattr(report, _SHARED)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self.run.finish()
        # A run that -k cut short is stored as unfinished, but is not red for that.
        failed = self.run.exit_status == 1
        if session.exitstatus == pytest.ExitCode.OK and (failed or not self.run.judged_every_target):
            session.exitstatus = (
                pytest.ExitCode.TESTS_FAILED if failed else pytest.ExitCode.NO_TESTS_COLLECTED
            )

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.section("gpuconform")
        for line in summary.summarize(self.run, detailed=self._detailed):
            terminalreporter.line(line)


def pytest_addoption(parser: pytest.Parser) -> None:
    # The public method keeps one-letter options such as -j for pytest itself.
    add_options(parser.getgroup("gpuconform")._addoption)


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> None:
    """Start the run before xdist reads its options, since the run decides how many workers it needs."""
    option = config.option
    if hasattr(config, "workerinput") or option.help or option.version:
        return
    controller = next((p for p in config.pluginmanager.get_plugins() if isinstance(p, Controller)), None)
    try:
        if any(getattr(option, name) for name in _ONLY_LISTING):
            config.stash[_PLAN] = Plan(Settings.from_arguments(option))
            return
        if controller is None:
            controller = Controller(Run(Settings.from_arguments(option)))
            config.pluginmanager.register(controller)
    except USER_ERRORS as error:
        raise pytest.UsageError(one_line(error, 4000)) from None
    run = controller.run
    config.stash[_PLAN], config.stash[_RUNNER] = run.plan, run.runner
    if not hasattr(option, "numprocesses"):
        return
    jobs = run.plan.settings.jobs or run.default_jobs()
    if option.numprocesses is None and jobs > 1 and not option.usepdb:
        option.numprocesses = jobs
    if option.numprocesses:
        option.dist, option.loadscopereorder = "loadgroup", False
        run.runner.close()


def pytest_configure(config: pytest.Config) -> None:
    if hasattr(config, "workerinput"):
        parent, identity = pickle.loads(config.workerinput[_SHARED])
        assert isinstance(identity, Identity)
        die_with_parent(parent)
        plan = config.stash[_PLAN] = Plan(identity.settings)
        config.stash[_RUNNER] = Runner(plan, identity, Workers(identity.settings.step_timeout))
        config.option.loadgroup = True


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "batch" in metafunc.fixturenames:
        plan = metafunc.config.stash[_PLAN]
        # The largest ops go first, so that no job is left to finish one alone.
        batches = sorted(plan.batches(), key=lambda batch: -plan.size_of(batch.op))
        grouped = [pytest.param(b, id=str(b), marks=pytest.mark.xdist_group(b.op)) for b in batches]
        metafunc.parametrize("batch", grouped)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if call.when == "call" and REPORT in item.stash:
        setattr(report, _SHARED, pickle.dumps(item.stash[REPORT]))
        del item.stash[REPORT]
    return report


@pytest.fixture(scope="session")
def runner(pytestconfig: pytest.Config) -> Iterator[Runner]:
    yield pytestconfig.stash[_RUNNER]
    pytestconfig.stash[_RUNNER].close()
