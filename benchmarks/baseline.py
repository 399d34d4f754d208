"""Holds `--baseline` with no `--op` to the full profile, on edits of the provider's shaders, and times it.

    python benchmarks/baseline.py [--count N] [--seed N] [--rebuilt]

An edit in place leaves the machine code as it is, which a compiler seldom does. `--rebuilt` changes that too.
The exit status is 1 if the two disagree on an edit.
"""

import argparse
import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gpuconform.core.settings import Settings
from gpuconform.pipeline.mutants import campaign
from gpuconform.pipeline.mutants.fate import Outcome
from gpuconform.targets import registry
from gpuconform.targets.mutant import Mutant
from gpuconform.targets.ort.planting import patched_copy

_SOUND = "ort"
# On x86-64, a return and the padding after it, whose last byte nothing reads.
_PADDING = bytes.fromhex("c3662e0f1f840000000000")


def against_baseline(target: str, store: str) -> tuple[int, float]:
    command = [sys.executable, "-m", "gpuconform", "run", "--target", target, "--baseline", _SOUND]
    started = time.perf_counter()
    ended = subprocess.run([*command, "--store", store], capture_output=True, check=False)
    return ended.returncode, time.perf_counter() - started


def with_edit(mutant: Mutant, store: str, *, rebuilt: bool) -> tuple[int, float]:
    with contextlib.ExitStack() as copies:
        library = Path(copies.enter_context(mutant.planted()).target.removeprefix("ort@"))
        if rebuilt:
            last_byte = library.read_bytes().index(_PADDING) + len(_PADDING) - 1
            library = copies.enter_context(patched_copy(library, {last_byte: b"\1"}))
        return against_baseline(f"ort@{library}", store)


def agrees(arguments: argparse.Namespace, store: str) -> bool:
    mutants = registry.resolve(_SOUND).mutants(arguments.seed)[: arguments.count]
    # This also leaves the baseline's traces in the cache.
    fates = campaign.run(mutants, Settings((_SOUND,), store=store), ["full"])
    times, agreeing = [], 0
    for fate in fates:
        status, seconds = with_edit(fate.mutant, store, rebuilt=arguments.rebuilt)
        times.append(seconds)
        agreeing += status == int(fate.outcome is Outcome.CAUGHT)
        print(f"{fate.mutant.name}: {fate.outcome} in full; exit {status} in {seconds:.0f} s", flush=True)
    print(f"{agreeing} of {len(fates)} agree")
    print(f"median {statistics.median(times):.0f} s, from {min(times):.0f} to {max(times):.0f}")
    return agreeing == len(fates)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rebuilt", action="store_true")
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not agrees(parser.parse_args(), folder))
