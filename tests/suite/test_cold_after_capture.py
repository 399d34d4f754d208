from gpuconform.core.configuration import Toggle
from gpuconform.core.trial import Step
from gpuconform.execution.executor import Executor
from gpuconform.execution.workers import Workers
from gpuconform.targets import registry
from gpuconform_cases import catalogue


def test_a_release_that_keeps_its_context_after_capture_still_starts_cold(monkeypatch):
    target, workers = registry.resolve("ort@0.4.0"), Workers(60)
    monkeypatch.setattr(target, "workers_in_turn", 1)
    executor, case = Executor(workers, target, Toggle()), catalogue.find("Relu/plain")
    try:
        seen = [executor.run([Step.of(case, captured=captured)])[0] for captured in (True, False)]
    finally:
        workers.close()
    assert [observation.failure for observation in seen] == [None, None]
