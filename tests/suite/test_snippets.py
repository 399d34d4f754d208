"""Each snippet that `check` prints is run as it is, on the release that it is printed for."""

import json
import os
import subprocess
import sys
import tarfile
from urllib.parse import urlparse

import numpy as np
import onnx
import pytest

from check_helpers import normal, parsed
from gpuconform.report import snippets
from gpuconform.targets import registry
from gpuconform.targets.browser import chromium, release
from gpuconform_webgpu import driver

NAME = 'stem\'s "first" </script> \\ ${conv}'
LAYOUT, LEVEL = {"preferredLayout": "NCHW"}, {"optimizationLevel": "none"}
ON_CPU, IN_F32 = {"forceCpuNodeNames": f"{NAME}\nother"}, {"enableMatmulFp32Accumulation": "1"}
TRANSFORMERS = "@huggingface/transformers"


@pytest.fixture
def model(tmp_path):
    """Each of the options changes the shaders that it runs."""
    graph = """(float[1, 6, 8, 8] pixel_values) => (float16[1, 8] logits) {
        features = Conv<dilations = [1, 1], strides = [1, 1], pads = [0, 0, 0, 0]>(pixel_values, w)
        active = Relu(features)
        half = Cast<to = 10>(active) row = Flatten(half)
        logits = com.microsoft.MatMulNBits<K = 256, N = 8, bits = 4, block_size = 32>(row, packed, scales)
    }"""
    packed, scales = np.full((8, 8, 16), 0x79, np.uint8), normal(64, dtype=np.float16)
    built = parsed(graph, w=normal(4, 6, 1, 1), packed=packed, scales=scales)
    built.graph.node[0].name = NAME
    (tmp_path / "onnx").mkdir()
    (tmp_path / "config.json").write_text('{"model_type": "resnet"}')
    onnx.save(built, tmp_path / "onnx/model.onnx")
    return tmp_path / "onnx/model.onnx"


def shaders_in_python(target, model, options):
    [code] = snippets.for_target(target, "", options).values()
    script = f"""import numpy, onnxruntime
onnxruntime.set_default_logger_severity(0)
model = {str(model)!r}
{code}
session.run(None, {{"pixel_values": numpy.ones((1, 6, 8, 8), "f")}})"""
    driver.select()
    library = registry.resolve(target).build.library
    variables = {
        "PYTHONPATH": str(library.parents[2 if "wheel" in target else 1]),
        "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1",
    }
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return {line.partition("Starting program")[2] for line in done.stderr.splitlines()} - {""}


@pytest.mark.parametrize(
    ("target", "each"),
    [
        ("ort@0.5.0", [LAYOUT]),
        pytest.param("ort@0.5.0", [LEVEL, ON_CPU, IN_F32], marks=pytest.mark.nightly),
        pytest.param("ort-wheel@1.27.0", [LAYOUT, LEVEL, ON_CPU], marks=pytest.mark.nightly),
    ],
)
def test_python_sets_its_options(model, target, each):
    usual = shaders_in_python(target, model, {})
    for options in each:
        assert shaders_in_python(target, model, options) not in (usual, set()), options


def unpacked(package, version, folder):
    """The whole package, as an application has it."""
    folder.mkdir()
    subprocess.run([release.npm(), "pack", "--silent", f"{package}@{version}"], cwd=folder, check=True)
    with tarfile.open(next(folder.glob("*.tgz"))) as archive:
        archive.extractall(folder, filter="data")
    return json.loads((folder / "package/package.json").read_text())


def browser_import(entry):
    """What a bundler for browsers makes of an entry of `exports`."""
    while isinstance(entry, dict):
        entry = next(entry[key] for key in entry if key in ("browser", "import", "default"))
    return entry


PAGE = """<script type="importmap">%s</script>
<script>
  const shaders = [], real = GPUDevice.prototype.createShaderModule;
  GPUDevice.prototype.createShaderModule = function (module) {
    shaders.push(module.code);
    return real.call(this, module);
  };
  const pixels = (Tensor) => ({ pixel_values: new Tensor("float32", new Float32Array(384), [1, 6, 8, 8]) });
</script>"""
AROUND = {
    "javascript": ('const model = "/onnx/model.onnx";', "await session.run(pixels(ort.Tensor));"),
    "transformers": (
        f"""import {{ env, Tensor }} from "{TRANSFORMERS}";
        Object.assign(env, {{ allowLocalModels: true, allowRemoteModels: false, useBrowserCache: false }});
        env.backends.onnx.wasm.wasmPaths = "/web/package/dist/";
        const model = "/";""",
        "await loaded(pixels(Tensor));",
    ),
}


@pytest.mark.nightly
@pytest.mark.parametrize(
    ("target", "language", "each"),
    [
        ("web@1.31.1", "javascript", [LAYOUT, LEVEL, ON_CPU, IN_F32]),
        # The layout changes no shader on this release, so `check` cannot find it to be a way out.
        ("web@1.23.2", "javascript", [LEVEL]),
        ("jsep@1.31.1", "javascript", [LAYOUT]),
        ("jsep@1.20.1", "javascript", [LAYOUT]),
        ("web@1.31.1", "transformers", [LAYOUT, LEVEL, ON_CPU, IN_F32]),
    ],
)
def test_javascript_sets_its_options(tmp_path, model, target, language, each):
    from playwright.sync_api import sync_playwright

    version, imports = target.partition("@")[2], {}
    if language == "transformers":
        version = unpacked(TRANSFORMERS, "4.3.2", tmp_path / "hf")["dependencies"][release.PACKAGE]
        imports[TRANSFORMERS] = "/hf/package/dist/transformers.min.js"
    exports = unpacked(release.PACKAGE, version, tmp_path / "web")["exports"]
    for name in ("webgpu", "all"):
        imports[f"{release.PACKAGE}/{name}"] = f"/web/package/{browser_import(exports[f'./{name}'])}"
    (tmp_path / "index.html").write_text(PAGE % json.dumps({"imports": imports}))

    def serve(route):
        file = tmp_path / urlparse(route.request.url).path.lstrip("/")
        route.fulfill(path=file) if file.is_file() else route.fulfill(status=404)

    def shaders(browser, options):
        before, after = AROUND[language]
        code = snippets.for_target(target, version, options)[language]
        (tmp_path / "main.js").write_text("\n".join([before, code, after]))
        with browser.new_page() as page:
            page.route("**/*", serve)
            page.goto("http://127.0.0.1/index.html")
            return set(page.evaluate("import('/main.js').then(() => shaders)"))

    with sync_playwright() as playwright, chromium.launch(playwright, chromium.find()) as browser:
        usual = shaders(browser, {})
        for options in each:
            assert shaders(browser, options) not in (usual, set()), options
