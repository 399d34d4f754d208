"""Copies of the provider with one text replaced, beside known faults."""

import shlex

import pytest

from gpuconform.cli import main
from gpuconform.targets import registry
from suite_helpers import dataset, gpuconform

pytestmark = pytest.mark.nightly

SOUND = "ort@0.5.0"
FLASH = "MultiHeadAttention/self_attention:steps=33x0"
NO_RESCALING = {"o_tile[i] * o_ratio + sum": "o_tile[i] + sum"}
ZEROED = {f"var qk_{n} : vec4<qk_precision>;": f"var qk_{n}=vec4<qk_precision>();" for n in range(1, 5)}
COLD = ["--mode", "cold", "--toggle", "default"]


@pytest.fixture
def run(tmp_path):
    return lambda *arguments: gpuconform("run", "-j", 1, "--step-timeout", 900, *arguments, cwd=tmp_path)


@pytest.fixture
def planted(tmp_path):
    def plant(edits):
        library = registry.resolve(SOUND).build.library
        content = library.read_bytes()
        for old, new in edits.items():
            assert old.encode() in content
            content = content.replace(old.encode(), new.ljust(len(old)).encode())
        (tmp_path / library.name).write_bytes(content)
        return f"ort@{tmp_path / library.name}"

    return plant


def expect(folder):
    (folder / "known.toml").write_text(text := gpuconform("expect", cwd=folder).stdout)
    return text


def test_a_listed_case_that_gets_worse_is_red_with_and_without_a_baseline(run, planted):
    chosen = ["--target", planted(NO_RESCALING), "--replay", FLASH]
    alone, compared = run(*chosen), run(*chosen, "--baseline", SOUND)
    assert (alone.returncode, compared.returncode) == (1, 1)
    assert "WORSE mismatch flash-attention-second-tile" in alone.stdout
    assert "BROKE mismatch flash-attention-second-tile" in compared.stdout


def test_the_sound_build_passes_the_replay_of_each_finding(run, planted, tmp_path, monkeypatch):
    target = planted(NO_RESCALING)
    assert run("--target", target, "--op", "MultiHeadAttention", "--profile", "full", *COLD).returncode == 1
    findings = dataset(tmp_path / "conformance-store", "findings").query("not expected")
    monkeypatch.chdir(tmp_path)
    for finding in findings.itertuples():
        assert [main(["bisect", finding.finding_id, "--test", each]) for each in (SOUND, target)] == [0, 1]
    for replay in findings.replay:
        assert run(*shlex.split(replay.replace(target, SOUND))[2:]).returncode == 0


def test_a_renamed_kernel_breaks_nothing_and_its_fault_is_named(run, planted, tmp_path):
    target = planted({"ResizeBilinear": "ResizeXilinear"})
    chosen = ["--target", target, "--replay", "Resize/interpolated:geometry=2x4x5x3~1x2x2x1"]
    compared = run(*chosen, "--baseline", SOUND)
    assert (compared.returncode, "nothing differs" in compared.stdout) == (0, True)
    assert "probably the known fault resize-nhwc-axes, but it ran ResizeXilinear" in run(*chosen).stdout
    assert "[[fault]]" not in expect(tmp_path)
    assert run(*chosen, "--expectations", "known.toml").returncode == 0


def test_only_the_fault_that_is_gone_is_called_fixed(run, planted):
    chosen = ["--op", "MultiHeadAttention", "--profile", "full", *COLD]
    done = run("--target", planted(ZEROED), "--baseline", SOUND, *chosen)
    fixed = [line.split()[2] for line in done.stdout.splitlines() if "FIXED" in line]
    assert (fixed, done.returncode) == (["flash-attention-second-tile:"], 0), done.stdout


def test_a_case_that_a_side_does_not_judge_is_counted(run):
    done = run("--target", "reference", "--baseline", SOUND, "--replay", "Add/broadcast:dtype=i8")
    assert "1 case(s) could not be compared" in done.stdout


def test_what_is_accepted_of_a_local_build_leaves_its_release_green(run, planted, tmp_path):
    chosen, target = ["--op", "Erf", *COLD], planted({"exp(-absv": "exp( absv"})
    assert run("--target", target, *chosen).returncode == 1
    assert 'target = "ort@' in expect(tmp_path)
    for each in (target, SOUND):
        assert run("--target", each, *chosen, "--expectations", "known.toml").returncode == 0


def test_known_faults_keep_their_names_under_an_option_and_are_accepted_under_it_alone(run, tmp_path):
    chosen = ["--target", SOUND, "--op", "Conv", "--profile", "full", *COLD]
    option = ["--option", "preferredLayout=NCHW"]
    done = run(*chosen, *option)
    assert "probably the known fault" in done.stdout
    new = dataset(tmp_path / "conformance-store", "findings").query("reason == ''")
    # Only in this layout does Conv take a bias that is too short.
    assert [list(ids) for ids in new.case_ids] == [["Conv/invalid:problem=short-bias"]]
    expect(tmp_path)
    for options in (option, []):
        assert run(*chosen, *options, "--expectations", "known.toml").returncode == 0
