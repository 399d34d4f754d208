"""Uses an installed gpuconform in the current folder, in each way that needs files beside its modules."""

import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pandas as pd
from streamlit.testing.v1 import AppTest

import gpuconform
from gpuconform_dashboard.frame import PAGES
from gpuconform_dashboard.server import APP

STORE, FINDING = "conformance-store", "slice-negative-step"
SECONDS_TO_START = 120


def gives(status: int, command: str) -> None:
    print(f"$ gpuconform {command}", flush=True)
    assert subprocess.run(["gpuconform", *command.split()]).returncode == status


def serves() -> None:
    with subprocess.Popen(["gpuconform", "dashboard", "--port", "0"], stdout=subprocess.PIPE) as server:
        try:
            address = server.stdout.readline().decode().split()[-1]
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            for _ in range(SECONDS_TO_START):
                try:
                    assert direct.open(address).status == 200
                    return
                except OSError:
                    time.sleep(1)
            raise TimeoutError(address)
        finally:
            server.kill()


def draws(page: str) -> None:
    sys.argv = [str(APP), STORE]
    app = AppTest.from_file(APP, default_timeout=SECONDS_TO_START)
    app.query_params.update(page=page, id=FINDING)
    assert not app.run().exception, page
    assert any("<nav>" in html.proto.body for html in app.get("html")), page


assert Path(gpuconform.__file__).is_relative_to(sys.prefix)
# It is green only with the reference's shaders and the provider's known faults.
gives(0, "run --target reference --target ort --op Slice --mode cold --toggle default")
# A pose needs the header that the tap reads, and the simulator needs its grammar.
gives(0, "run --target ort --op Gemm --toggle gpu-intel --run-id posed")
assert not pd.read_parquet(f"{STORE}/results/posed").query("simulated and status == 'pass'").empty
gives(0, f"repro {FINDING} --out report")
gives(1, "check report/step_0 --target ort")
serves()
for name in PAGES:
    draws(name)
print("The suite, a pose, check and the dashboard work.")
