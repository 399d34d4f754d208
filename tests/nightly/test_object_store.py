"""A store on a real S3-compatible server: SeaweedFS, on loopback."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import time
from urllib.parse import quote

import pandas as pd
import pytest
from pyarrow import fs

from gpuconform.core.errors import BadInput
from gpuconform.store import urls
from gpuconform.store.files import Store
from gpuconform.store.reader import Reader
from suite_helpers import gpuconform

KEY, SECRET, REGION = "dummy-key", "dummy/secret+word", "us-east-1"
_PORTS = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]


def free_ports(count):
    with contextlib.ExitStack() as held:
        return [
            held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    if not (weed := shutil.which("weed")):
        pytest.skip("SeaweedFS is not on PATH; `make tools` installs it for `make test`")
    folder, ports = tmp_path_factory.mktemp("s3"), free_ports(len(_PORTS))
    user = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    command = [
        *(weed, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
        *("-master.peers=none", "-master.volumeSizeLimitMB=16", "-volume.max=32", "-volume.minFreeSpace=0"),
        *("-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"),
        *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *(f"-{name}={port}" for name, port in zip(_PORTS, ports, strict=True)),
    ]
    with (
        pytest.MonkeyPatch.context() as patch,
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server,
    ):
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        try:
            make_bucket(f"127.0.0.1:{ports[0]}", server, folder / "log")
            yield f"127.0.0.1:{ports[0]}"
        finally:
            server.kill()


def make_bucket(endpoint, server, log):
    s3 = fs.S3FileSystem(
        access_key=KEY,
        secret_key=SECRET,
        region=REGION,
        endpoint_override=endpoint,
        scheme="http",
        allow_bucket_creation=True,
    )
    deadline = time.monotonic() + 180
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            return s3.create_dir("bucket")
        time.sleep(0.2)
    pytest.fail(f"SeaweedFS did not start:\n{log.read_text()[-2000:]}")


def url(endpoint, path="bucket/history", secret=SECRET):
    return (
        f"s3://{KEY}:{quote(secret, safe='')}@{path}?region={REGION}&scheme=http&endpoint_override={endpoint}"
    )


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
