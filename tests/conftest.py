import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import pytest
from hypothesis import HealthCheck, settings

from gpuconform_webgpu import driver

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
driver.select()


@pytest.fixture(autouse=True)
def main_module_restored(monkeypatch):
    """Streamlit's AppTest leaves the app as `__main__`, which a spawned process would then run."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
