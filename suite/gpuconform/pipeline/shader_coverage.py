"""Measures how much of a target's shader text a profile reaches."""

import contextlib
from collections.abc import Iterator

from tqdm import tqdm

from gpuconform.analysis.shader_coverage import by_kernel
from gpuconform.core.hashing import short_hash
from gpuconform.core.settings import Settings
from gpuconform.core.trace import Shader
from gpuconform.execution.examiners import Examiners
from gpuconform.pipeline.picking import picked
from gpuconform.pipeline.starting import batches_of, start_job
from gpuconform.report import kernels
from gpuconform.store.files import Row, Store
from gpuconform.store.parts import Part
from gpuconform.targets import registry


def measured(settings: Settings) -> list[Row]:
    """By kernel, for the one target of the settings. It is empty if the target shows no shader text."""
    if not (texts := registry.resolve(*settings.targets).shader_text()):
        return []
    shaders: set[Shader] = set()
    with contextlib.closing(Examiners(settings)) as examiners:
        job = start_job(settings, examiners)
        for batch in tqdm(batches_of(job), "tracing", unit="batch", leave=False, disable=None):
            footprints = job.survey(batch.target, batch.toggle).of(picked(job, batch).cases)
            shaders.update(shader for each in footprints.values() for shader in each.shaders)
    return by_kernel(texts, shaders)


def record(store: Store, part: Part, *, with_texts: bool) -> Iterator[str]:
    """Store and describe it for the profile and the ops of a run."""
    ops, toggles = part.selection.op, part.selection.toggle
    settings = Settings((part.target,), ops=ops, profile=part.profile, seed=part.seed, toggles=toggles)
    if rows := measured(settings):
        origin = part.origin | {"run_id": part.run_id, "shard": "1/1"}
        store.write("shader_coverage", part.run_id, short_hash(part.target), [origin | row for row in rows])
        yield from kernels.coverage(f"{part.target}: profile {part.profile}", rows, with_texts=with_texts)
