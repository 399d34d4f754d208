"""Write a standalone reproduction of a finding, with a bug report."""

import argparse
from pathlib import Path

from gpuconform.app.options import add_options, settings_from
from gpuconform.core.errors import BadInput


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("finding_id", metavar="FINDING_ID", help="as a run printed it")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="a new or empty folder")
    add_options(parser.add_argument, "--store")


def run(arguments: argparse.Namespace) -> int:
    from gpuconform.report import repro
    from gpuconform.store.files import Store
    from gpuconform.store.reader import Reader
    from gpuconform.system import outputs

    finding = Reader(Store(settings_from(arguments).store)).finding(arguments.finding_id.strip())
    files, out = repro.files(finding), arguments.out
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise BadInput(f"{out} is not empty; give --out a new folder")
    with outputs.staged(out) as draft:
        for name, data in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(data)
    print(f"Wrote {out / 'repro.py'}, and a bug report in {out / 'README.md'}")
    return 0
