import pytest

from gpuconform.app.nightly.join import Night
from gpuconform.app.nightly.matrix import THIS_PLATFORM, MatrixJob
from gpuconform.core.settings import Settings
from gpuconform.pipeline.starting import begin
from gpuconform.store.files import Store
from gpuconform.store.reader import Reader
from gpuconform.store.scan import Scanner

pytestmark = pytest.mark.nightly

VERDICT = ["trial_id", "step", "case_id", "mode", "toggle", "status", "expected"]


def night_of(place, target, ops, shards, **more):
    settings = Settings(store=str(place), run_id="night", seed=20250301, shipped_expectations=False, **more)
    job = MatrixJob(target, None, THIS_PLATFORM, shards, "quick", ops, (), optional=False, seeded=True)
    for cell in job.cells:
        begin(job.settings(settings, cell.number)).run_here()
    if shards > 1:
        night = Night(settings, "night", Store(place), [job])
        night.join()
        assert (night.problems, night.notes) == ({job: []}, [])
    reader = Reader(Store(place))
    [part] = reader.parts
    assert not part.gaps
    verdicts = sorted(tuple(row.values()) for row in reader.results("night").select(VERDICT).to_pylist())
    findings = {id_: (set(row["case_ids"]), row["trigger"]) for id_, row in reader.findings(part).items()}
    return verdicts, findings, part.counts


def test_the_join_finds_the_collision_that_no_shard_can_see(tmp_path):
    """Each shard has one op, and the injected fault gives the three ops one key."""
    ops, more = (
        ("Abs", "Neg", "Sign"),
        {"options": (("fault", "key-Map.expression"),), "toggles": ("default",)},
    )
    whole = night_of(tmp_path / "whole", "reference", ops, 1, **more)
    assert night_of(tmp_path / "sharded", "reference", ops, 3, **more) == whole
    collisions = Scanner(Store(tmp_path / "sharded")).rows("findings", kind="collision")
    assert {row["shard"] for row in collisions} == {"0/3"}


def test_three_shards_of_the_provider_give_the_verdicts_of_one_run(tmp_path):
    ops, toggles = ("BiasAdd", "BiasSplitGelu"), ("default", "no-optimization")
    verdicts, findings, counts = night_of(tmp_path / "whole", "ort@0.5.0", ops, 1, toggles=toggles)
    assert counts["pass"]
    assert findings
    assert night_of(tmp_path / "sharded", "ort@0.5.0", ops, 3, toggles=toggles) == (
        verdicts,
        findings,
        counts,
    )
