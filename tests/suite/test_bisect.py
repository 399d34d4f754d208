from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuconform.analysis import bisection
from gpuconform.cli import main
from gpuconform.targets.ort.target import Ort

FIXTURE = Path(__file__).parents[1] / "fixtures" / "store-format-1"

FINDING = ["DequantizeLinear-23c292b1", "--store", str(FIXTURE)]


@given(st.tuples(*[st.lists(st.booleans(), max_size=12)] * 3), st.integers(0, 36))
def test_the_edges_are_the_nearest_releases_that_can_tell(stretches, likely):
    states = [(n == 1) if can_tell else None for n, stretch in enumerate(stretches) for can_tell in stretch]
    asked = []

    def shows(release):
        asked.append(release)
        return states[int(release)]

    edges = bisection.search(list(map(str, range(len(states)))), [str(likely)], shows)
    assert len(asked) == len(set(asked))
    assert (edges is None) == (True not in states)
    for edge, order in zip(edges or (), (-1, 1), strict=False):
        outward = [(str(n), state) for n, state in enumerate(states)][::order]
        place = max(n for n, (_, state) in enumerate(outward) if state)
        beyond = outward[place + 1 :]
        good = next((release for release, state in beyond if state is False), None)
        assert (edge.bad, edge.good) == (outward[place][0], good)
        assert [*edge.skipped, good] == [*(release for release, _ in beyond), None][: len(edge.skipped) + 1]


def test_a_stored_collision_is_fixed_in_the_release_that_fixed_it(monkeypatch, capsys):
    monkeypatch.setattr(Ort, "releases", lambda: ["0.4.0", "0.5.0"])
    assert main(["bisect", *FINDING]) == 0
    assert "first fixed: ort@0.5.0, after 0.4.0" in capsys.readouterr().out


@pytest.mark.parametrize(("target", "status"), [("ort@0.4.0", 1), ("ort@no/such/build", 125)])
def test_one_target_answers_as_git_wants_it(target, status):
    assert main(["bisect", *FINDING, "--test", target]) == status


def test_a_known_fault_needs_no_store(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    steps = '["BiasAdd/channels", "BiasAdd/channels:channels=1"]'
    (tmp_path / "known.toml").write_text(f'[[fault]]\nname = "my-fault"\nreason = "r"\nwitness = {steps}')
    options = ["--expectations", "known.toml", "--test"]
    assert [main(["bisect", "my-fault", *options, target]) for target in ("ort@0.5.0", "reference")] == [1, 0]
    assert main(["bisect", "my-falt", *options, "reference"]) == 2
    assert "the nearest are my-fault" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["known.toml"]
