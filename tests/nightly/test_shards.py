import pytest

from gpuconform.nightly.join import Night
from gpuconform.nightly.matrix import THIS_PLATFORM, Job
from gpuconform.run import Run
from gpuconform.settings import Settings
from gpuconform.store.files import Store
from gpuconform.store.reader import Reader

VERDICT = ["trial_id", "step", "case_id", "mode", "toggle", "status", "expected"]


def night_of(place, target, ops, shards):
    settings = Settings(store=str(place), run_id="night", seed=20250301, shipped_expectations=False)
    job = Job(target, None, THIS_PLATFORM, shards, "quick", ops, (), optional=False)
    for cell in job.cells:
        Run(job.settings(settings, cell.number)).run_here()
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


@pytest.mark.parametrize(
    ("target", "ops", "has_findings"),
    [("reference", ("Not", "BiasAdd"), False), ("ort@0.5.0", ("Not", "BiasAdd"), True)],
)
def test_three_shards_give_the_verdicts_of_one_run(tmp_path, target, ops, has_findings):
    verdicts, findings, counts = night_of(tmp_path / "whole", target, ops, 1)
    assert counts["pass"]
    assert bool(findings) == has_findings
    assert night_of(tmp_path / "sharded", target, ops, 3) == (verdicts, findings, counts)
