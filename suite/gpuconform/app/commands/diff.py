"""Say in Markdown what broke and what was fixed between two runs."""

import argparse
import sys

from gpuconform.app.options import add_options, settings_from


def configure(parser: argparse.ArgumentParser) -> None:
    naming = "a run's id or the start of it, latest or previous; add :TARGET for one of its targets"
    parser.add_argument("before", metavar="RUN_A", help=f"the earlier run: {naming}")
    parser.add_argument("after", metavar="RUN_B", help="the later run, named likewise")
    add_options(parser.add_argument, "--store")


def run(arguments: argparse.Namespace) -> int:
    from gpuconform.report.diff import markdown
    from gpuconform.report.diff.pairing import resolve
    from gpuconform.report.diff.report import compare_runs
    from gpuconform.store.files import Store
    from gpuconform.store.reader import Reader

    reader = Reader(Store(settings_from(arguments).store))
    after = resolve(reader, arguments.after)
    report = compare_runs(reader, resolve(reader, arguments.before, after), after)
    # A job summary is UTF-8, whatever the console's encoding.
    sys.stdout.buffer.write(markdown.render(report, reader.damaged).encode())
    return 1 if report.broken_cases else 0
