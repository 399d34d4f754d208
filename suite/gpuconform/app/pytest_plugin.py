"""Makes a pytest session a run. The controller keeps the totals; xdist workers only run batches."""

import contextlib
import dataclasses
import functools
import os
import pickle
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from gpuconform.app import exit_status
from gpuconform.app.options import add_options, settings_from
from gpuconform.app.progress import Display
from gpuconform.app.summary import Summary, summary_of
from gpuconform.core.errors import USER_ERRORS, one_line
from gpuconform.core.tally import Tally
from gpuconform.execution.examiners import Examiners
from gpuconform.pipeline.job import Job
from gpuconform.pipeline.run import Run
from gpuconform.pipeline.starting import begin, with_trials
from gpuconform.planning import schedule
from gpuconform.planning.plan import Batch, Plan
from gpuconform.system.worker import die_with_parent

pytest_plugins = ["gpuconform.app.pytest_exit_status"]

TALLY = pytest.StashKey[Tally]()
PROGRESS = pytest.StashKey[Path]()

_SHARED = "gpuconform"
_ONLY_LISTING = ("collectonly", "markers", "showfixtures", "show_fixtures_per_test", "setupplan")
_JOB = pytest.StashKey[Job]()
_PLAN = pytest.StashKey[Plan]()
_BATCHES = pytest.StashKey[Sequence[Batch]]()
# Each job holds several processes, so a large machine is not filled by default.
_MOST_JOBS = 12


class Controller:
    def __init__(self, run: Run, *, detailed: bool = False) -> None:
        self.run, self._detailed = run, detailed
        self.display = Display(schedule.work_in(run.batches))
        self._breakdowns: list[str] = []
        """What went wrong in gpuconform itself."""
        self.trouble = ""
        """What is wrong with the machine, such as a full disk. The run stops, and says only that."""

    @functools.cached_property
    def summary(self) -> Summary:
        if self.trouble:
            return Summary([f"gpuconform: {self.trouble}"], exit_status.NOT_JUDGED)
        ended = summary_of(self.run, detailed=self._detailed)
        return dataclasses.replace(ended, lines=[*self._breakdowns, *ended.lines])

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_SHARED] = self._for_workers(node.workerinput["workercount"])

    @functools.cache  # noqa: B019
    def _for_workers(self, jobs: int) -> bytes:
        """To plan a batch's trials again is quicker than to send them."""
        bare = [dataclasses.replace(b, trials=()) for b in schedule.in_order_for(jobs, self.run.batches)]
        self.run.job.close()
        return pickle.dumps((os.getpid(), self.run.identity, self.display.file, bare))

    def pytest_sessionstart(self) -> None:
        self.display.start()

    @pytest.hookimpl(wrapper=True)
    def pytest_report_teststatus(self, config: pytest.Config) -> Generator[None, Any, Any]:
        """The progress bar takes the place of pytest's dots."""
        category, letter, word = yield
        return category, letter if config.get_verbosity() > 0 else "", word

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._breakdowns.append(report.longreprtext)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if packed := getattr(report, _SHARED, None):
            with self._noting_trouble():
                self.run.record(pickle.loads(packed))
            # pytest keeps every report, and this one holds the findings' evidence.
            delattr(report, _SHARED)
        elif report.failed:
            self._breakdowns.append(f"{report.head_line} broke down:\n{report.longreprtext}")
        self.trouble = self.trouble or getattr(report, exit_status.TROUBLE, "")
        if self.trouble:
            pytest.exit("", exit_status.NOT_JUDGED)

    @contextlib.contextmanager
    def _noting_trouble(self) -> Iterator[None]:
        try:
            yield
        except exit_status.ONE_LINE_ERRORS as error:
            self.trouble = self.trouble or one_line(error, 4000)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        with contextlib.ExitStack() as afterwards, self._noting_trouble():
            afterwards.callback(self.display.stop)
            self.run.finish()
        # Against a baseline no batch fails, and a run that was cut short cannot say that nothing broke.
        failed = self.summary.exit_status == 1
        is_uncompared = self.run.plan.settings.baseline and not self.run.finished and not failed
        if self.trouble or (is_uncompared and session.exitstatus == pytest.ExitCode.OK):
            session.exitstatus = exit_status.NOT_JUDGED
        # A run that -k cut short is stored as unfinished, but is not red for that.
        if session.exitstatus == pytest.ExitCode.OK and (failed or not self.run.judged_every_target):
            session.exitstatus = (
                pytest.ExitCode.TESTS_FAILED if failed else pytest.ExitCode.NO_TESTS_COLLECTED
            )
        # A batch that raised, or whose process died, has found no fault.
        if session.exitstatus == pytest.ExitCode.TESTS_FAILED and not failed:
            session.exitstatus = exit_status.NOT_JUDGED

    @pytest.hookimpl(optionalhook=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for skipped in terminalreporter.config.stash[_PLAN].source.skipped:
            terminalreporter.write_line(f"skipped {one_line(skipped)}")
        terminalreporter.section("gpuconform")
        for line in self.summary.lines:
            terminalreporter.line(line)
        terminalreporter.line("pytest counts batches, each of one target, toggle and op:")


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
            config.stash[_PLAN] = Plan(settings_from(option))
            config.stash[_BATCHES] = config.stash[_PLAN].batches()
            return
        if controller is None:
            controller = Controller(begin(settings_from(option)))
            config.pluginmanager.register(controller)
    except USER_ERRORS as error:
        raise pytest.UsageError(one_line(error, 4000)) from None
    run = controller.run
    config.stash[_PLAN], config.stash[_JOB] = run.plan, run.job
    config.stash[PROGRESS], config.stash[_BATCHES] = controller.display.file, run.batches
    if getattr(option, "tbstyle", None) == "auto":
        # The summary has each finding once, where pytest would print it for every batch that met it.
        option.tbstyle, option.reportchars = "no", "N" if option.reportchars == "fE" else option.reportchars
    if not hasattr(option, "numprocesses"):
        return
    jobs = run.plan.settings.jobs or min(_cores(), _MOST_JOBS, len({batch.op for batch in run.batches}))
    if option.numprocesses is None and jobs > 1 and not option.usepdb:
        option.numprocesses = jobs
    # These are `-n` and `--dist`. Any way of sharing the batches out gives the same verdicts.
    if option.numprocesses and option.dist == "no":
        option.dist = "worksteal"


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def pytest_configure(config: pytest.Config) -> None:
    if hasattr(config, "workerinput"):
        parent, identity, config.stash[PROGRESS], config.stash[_BATCHES] = pickle.loads(
            config.workerinput[_SHARED]
        )
        die_with_parent(parent)
        plan = config.stash[_PLAN] = Plan(identity.settings)
        config.stash[_JOB] = Job(plan, identity, Examiners(identity.settings, found=identity.found))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "batch" in metafunc.fixturenames:
        metafunc.parametrize("batch", metafunc.config.stash[_BATCHES], indirect=True, ids=str)


@pytest.fixture
def batch(request: pytest.FixtureRequest, job: Job) -> Batch:
    given: Batch = request.param
    return with_trials(job, given) if hasattr(request.config, "workerinput") else given


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if call.when == "call" and TALLY in item.stash:
        setattr(report, _SHARED, pickle.dumps(item.stash[TALLY]))
        del item.stash[TALLY]
    return report


@pytest.fixture(scope="session")
def job(pytestconfig: pytest.Config) -> Iterator[Job]:
    yield pytestconfig.stash[_JOB]
    # The controller closes its own job, with the run.
    if hasattr(pytestconfig, "workerinput"):
        pytestconfig.stash[_JOB].close()
