import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from hypothesis import HealthCheck, settings

from gpuconform_ref import driver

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
