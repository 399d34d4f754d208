"""Holds `--baseline` with no `--op` to the full profile, on edits of the provider's shaders, and times it.

    python benchmarks/baseline.py [--count N] [--seed N] [--timed N] [--rebuilt]

The command is run and timed for the first `--timed` edits, and for each that full does not catch. Any other
edit is traced only for the op that caught it, which is quicker: if that part is red, so is the whole.
An edit in place leaves the machine code as it is, which a compiler seldom does. `--rebuilt` changes that too.
The exit status is 1 if the two disagree on an edit.
"""

import argparse
import contextlib
import io
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from gpuconform.app.session import through_pytest
from gpuconform.core.settings import Settings
from gpuconform.pipeline.mutants import campaign
from gpuconform.pipeline.mutants.fate import Outcome
from gpuconform.targets import registry
from gpuconform.targets.mutant import Mutant
from gpuconform.targets.ort.planting import patched_copy

_SOUND = "ort"
# On x86-64, a return and the padding after it, whose last byte nothing reads.
_PADDING = bytes.fromhex("c3662e0f1f840000000000")


@contextlib.contextmanager
def target_with(mutant: Mutant, *, rebuilt: bool) -> Iterator[str]:
    with contextlib.ExitStack() as copies:
        library = Path(copies.enter_context(mutant.planted()).target.removeprefix("ort@"))
        if rebuilt:
            last_byte = library.read_bytes().index(_PADDING) + len(_PADDING) - 1
            library = copies.enter_context(patched_copy(library, {last_byte: b"\1"}))
        yield f"ort@{library}"


def status_of_the_command(target: str, store: str) -> int:
    command = [sys.executable, "-m", "gpuconform", "run", "--target", target, "--baseline", _SOUND]
    return subprocess.run([*command, "--store", store], capture_output=True, check=False).returncode


def status_of_one_op(target: str, store: str, op: str) -> int:
    ops = tuple(op.split("+"))
    settings = Settings((_SOUND, target), _SOUND, profile="full", only_affected=True, ops=ops, store=store)
    with contextlib.redirect_stdout(io.StringIO()):
        return through_pytest(settings).exit_status


def agrees(arguments: argparse.Namespace, store: str) -> bool:
    mutants = registry.resolve(_SOUND).mutants(arguments.seed)[: arguments.count]
    # This also leaves the baseline's traces in the cache.
    fates = campaign.run(mutants, Settings((_SOUND,), store=store), ["full"])
    times, agreeing = [], 0
    for number, fate in enumerate(fates):
        is_caught, started = fate.outcome is Outcome.CAUGHT, time.perf_counter()
        with target_with(fate.mutant, rebuilt=arguments.rebuilt) as target:
            if is_caught and number >= arguments.timed:
                status, scope = status_of_one_op(target, store, fate.op), f"for {fate.op}"
            else:
                status = status_of_the_command(target, store)
                times.append(time.perf_counter() - started)
                scope = f"in {times[-1]:.0f} s"
        agreeing += status == int(is_caught)
        print(f"{fate.mutant.name}: {fate.outcome} in full; exit {status} {scope}", flush=True)
    print(f"{agreeing} of {len(fates)} agree")
    if times:
        print(f"median {statistics.median(times):.0f} s, from {min(times):.0f} to {max(times):.0f}")
    return agreeing == len(fates)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--timed", type=int, default=3)
    parser.add_argument("--rebuilt", action="store_true")
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not agrees(parser.parse_args(), folder))
