import pytest

from gpuconform_ref.faults import all_faults
from gpuconform_ref.faults.blocks import Override
from gpuconform_ref.kernels.elementwise import copy
from gpuconform_ref.runtime.context import Context
from gpuconform_ref.runtime.render import render
from gpuconform_ref.tensor import Tensor


def test_every_fault_finds_what_it_replaces():
    assert all(fault.parts() for fault in all_faults().values())


def test_an_override_of_an_unknown_block_is_refused():
    with pytest.raises(LookupError, match="long_gone"):
        _ = Override("kernels/reduce.wgsl", long_gone="").templates


def test_an_override_wraps_its_block_and_leaves_the_sound_shader_alone():
    with Context().activate() as context:
        copy(Tensor.of([True]))
    [pipeline] = context.pipelines.compiled.values()
    override = Override("runtime/wgsl/map.wgsl", map_element="// Before.\n{{ super() }}")
    marked = render(pipeline.spec, override.templates)
    assert marked != pipeline.source
    assert marked.replace("// Before.\n", "") == pipeline.source == render(pipeline.spec)
