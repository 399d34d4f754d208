"""A store on a real S3-compatible server: SeaweedFS, on loopback."""

import os

import pandas as pd
import pytest

from gpuconform.core.errors import BadInput
from gpuconform.store import urls
from gpuconform.store.files import Store
from gpuconform.store.reader import Reader
from s3_helpers import serving_s3, url
from suite_helpers import gpuconform


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    with serving_s3(tmp_path_factory.mktemp("s3")) as address:
        yield address


@pytest.mark.nightly
def test_a_night_on_an_object_store(endpoint, tmp_path, capsys):
    entries = "[[entry]]\ntarget = 'reference'\n[[entry]]\ntarget = 'ort@./no-build'\n"
    (tmp_path / "nightly.toml").write_text(f"ops = ['Not']\n{entries}")
    done = gpuconform("nightly", "--store", url(endpoint), "-j", "1", cwd=tmp_path)
    assert done.returncode == 2, done.stdout + done.stderr
    reports = {path.name: path.read_text("utf-8") for path in (tmp_path / "nightly-reports").iterdir()}
    assert set(reports) == {"summary.md", "reference-linux-1of1.xml"}
    assert "`reference-linux` | whole" in reports["summary.md"]
    assert "**lost**" in reports["summary.md"]
    assert "holds 0 WebGPU provider libraries" in reports["summary.md"]

    store = Store(url(endpoint))
    parts = {part.target: part for part in Reader(store).parts}
    assert (parts["reference"].gaps, parts["ort@./no-build"].lost_shards) == ("", ("1/1",))
    assert parts["reference"].scope == parts["ort@./no-build"].scope
    tables = {
        name: pd.read_parquet(store.path(name), filesystem=store.filesystem)
        for name in ("runs", "results", "findings", "coverage")
    }
    assert len(tables["results"]) == parts["reference"].counts.total() > 0
    shown = [done.stdout, done.stderr, *capsys.readouterr(), *reports.values()]
    assert "dummy" not in os.linesep.join([*shown, *(table.to_csv() for table in tables.values())])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda endpoint: url(endpoint, secret="dummy-but-wrong"),
        lambda endpoint: url(endpoint).replace("%2F", "/"),
        lambda endpoint: url(endpoint).replace("%2F", " "),
        lambda endpoint: url(endpoint).replace("s3:", "s4:"),
        lambda endpoint: url(endpoint) + "&token=dummy",
    ],
)
def test_a_url_that_fails_gives_away_no_credential(endpoint, spoil):
    with pytest.raises(BadInput, match="bucket/history") as failure:
        Store(spoil(endpoint)).create()
    assert not any(word in str(failure.value) for word in ("dummy", "secret"))


@pytest.mark.parametrize("location", ["gs://a:b@c@bucket/x", "gs://a:b?c@bucket/x#d", "gs://bucket/x?sig=b"])
def test_a_name_has_only_the_place(location):
    assert urls.public_name(location) == "gs://bucket/x"
