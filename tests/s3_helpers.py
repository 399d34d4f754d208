"""A real S3-compatible server: SeaweedFS, on loopback."""

import contextlib
import json
import shutil
import socket
import subprocess
import time
from urllib.parse import quote

import pytest
from pyarrow import fs

KEY, SECRET, REGION = "dummy-key", "dummy/secret+word", "us-east-1"
_PORTS = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]


def free_ports(count):
    with contextlib.ExitStack() as held:
        return [
            held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


@contextlib.contextmanager
def serving_s3(folder):
    if not (weed := shutil.which("weed")):
        pytest.skip("SeaweedFS is not on PATH; `make tools` installs it for `make test`")
    ports = free_ports(len(_PORTS))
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
