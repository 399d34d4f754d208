"""What differs on Windows, on mocks."""

import sys
from types import SimpleNamespace

import pytest

from gpuconform.system import worker
from gpuconform_webgpu import adapters

LOG = """[I:onnxruntime] Starting program "Add:1" (1, 1, 1)
=== WebGPU Shader code [Add, Key="Add:1"] Start ===
fn main() {
}
=== WebGPU Shader code [Add, Key="Add:1"] End ===
"""


@pytest.mark.parametrize(
    "log",
    [LOG.encode(), b"odd\r\n" + LOG.replace("\n", "\r\n").encode("utf-16-le")],
    ids=["narrow", "wide after narrow"],
)
def test_the_providers_log_is_read_in_either_width(log, monkeypatch):
    stream = SimpleNamespace(
        SEEK_SET=0, lseek=lambda *_: 0, fstat=lambda _: SimpleNamespace(st_size=len(log)), read=lambda *_: log
    )
    monkeypatch.setattr(worker, "os", stream)
    monkeypatch.setattr(worker, "_check_room", lambda log: None)
    assert worker.read_log().removeprefix("odd\n") == LOG


@pytest.mark.parametrize("platform", ["win32", "linux"])
def test_wgpu_takes_the_providers_dxc(platform, tmp_path, monkeypatch):
    (dxc := tmp_path / "dxcompiler.dll").touch()
    plugin = SimpleNamespace(submodule_search_locations=[str(tmp_path)])
    monkeypatch.setitem(sys.modules, "onnxruntime_ep_webgpu", SimpleNamespace(__spec__=plugin))
    monkeypatch.setattr(adapters, "sys", SimpleNamespace(platform=platform))
    due = (
        {"dx12_compiler": "dxc", "dxc_path": str(dxc), "dxc_max_shader_model": 11}
        if platform == "win32"
        else {}
    )
    assert adapters._shader_compiler() == due
