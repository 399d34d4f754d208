"""A disk that fills is exit status 2 and one line. Each test has a small disk that only it can see."""

import shlex
import shutil
import subprocess

import pytest

from suite_helpers import COMMAND

_IN_A_NAMESPACE = ["unshare", "--map-root-user", "--mount"]


def can_mount():
    return shutil.which("unshare") and not subprocess.run([*_IN_A_NAMESPACE, "true"]).returncode


pytestmark = [pytest.mark.nightly, pytest.mark.skipif(not can_mount(), reason="it needs mount namespaces")]


def run_while_filling(folder, temporary, store, jobs):
    """The disk `small` fills as soon as the run has stored its first results."""
    chosen = ["--target", "ort", "--op", "BiasAdd", "--op", "Slice", "--profile", "full", "-j", str(jobs)]
    command = shlex.join([*COMMAND, "run", *chosen, "--store", store])
    script = f"""
        mkdir small && mount -t tmpfs -o size=8m tmpfs small || exit 99
        TMPDIR={shlex.quote(str(folder / temporary))} {command} &
        while kill -0 $! && ! ls {store}/results/*/*/*.parquet; do sleep 0.2; done >/dev/null 2>&1
        while kill -0 $!; do cat /dev/zero >> small/ballast; sleep 0.2; done 2>/dev/null
        wait $!
    """
    done = subprocess.run(
        [*_IN_A_NAMESPACE, "bash", "-c", script], cwd=folder, capture_output=True, text=True
    )
    return done.returncode, [
        line for line in (done.stdout + done.stderr).splitlines() if "% done" not in line
    ]


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize(
    ("temporary", "store", "named"),
    [("small", "store", "temporary folder"), (".", "small/store", "the store")],
)
def test_a_disk_that_fills_is_named_and_is_no_finding(tmp_path, temporary, store, named, jobs):
    status, lines = run_while_filling(tmp_path, temporary, store, jobs)
    assert (status, len(lines)) == (2, 1), "\n".join(lines)
    assert named in lines[0]
    assert "No space left" in lines[0]
