"""The half that lives in a worker process, and carries out a program's instructions."""

from importlib import metadata
from typing import Any

from tinygrad import Tensor
from tinygrad.codegen import to_program_cache
from tinygrad.engine import realize
from tinygrad.nn.onnx import OnnxRunner
from tinygrad.schedule import schedule_cache
from tinygrad.uop.ops import Ops, UOp

from gpuconform.core.configuration import Description, Options
from gpuconform.core.errors import one_line
from gpuconform.core.observation import Ending, Observation
from gpuconform.core.program import Load, Run
from gpuconform.core.trace import Shader
from gpuconform.system import adapter
from gpuconform.targets.runtime import Placement, Runtime, Stopped

_DEVICE = "WEBGPU"


class TinygradRuntime(Runtime):
    def __init__(self) -> None:
        super().__init__()
        self._runners: dict[str, OnnxRunner] = {}
        self._shaders: list[Shader] = []
        self._get_runtime, realize.get_runtime = realize.get_runtime, self._dispatching

    def _dispatching(self, device: str, program: UOp, cache: bool = True) -> Any:
        """tinygrad calls this before every kernel that it runs."""
        if device != _DEVICE:
            raise Stopped(Ending.UNSUPPORTED, f"a kernel would run on {device}")
        source = next(part.arg for part in program.src if part.op is Ops.SOURCE)
        # The rest of a kernel's name is its extents.
        self._shaders.append(Shader(program.arg.function_name.partition("_")[0], "", source))
        return self._get_runtime(device, program, cache)

    def describe(self) -> Description:
        return adapter.describe(metadata.version("tinygrad"), set(), "tinygrad", "dawn-python")

    def reset(self, options: Options) -> None:
        for kept in (self._runners, schedule_cache, to_program_cache, realize.runtime_cache):
            kept.clear()

    def load(self, load: Load) -> Placement:
        source = load.source
        self._runners[load.model] = OnnxRunner(
            Tensor(source, device="PYTHON") if isinstance(source, bytes) else source
        )
        return Placement()

    def run(self, run: Run) -> None:
        outputs = self._runners[run.model]({name: self.read(buffer) for name, buffer in run.inputs.items()})
        for name, buffer in run.outputs.items():
            if not isinstance(outputs[name], Tensor):
                raise Stopped(Ending.UNSUPPORTED, "an output would be computed on the host")
            # A tensor that is a constant has no device yet, and would be computed on the CPU.
            self.buffers[buffer] = outputs[name].clone(_DEVICE).numpy()

    def drop(self, model: str) -> None:
        del self._runners[model]

    def take_shaders(self) -> list[Shader]:
        taken, self._shaders = self._shaders, []
        return taken

    def failure(self, error: Exception) -> Observation:
        if isinstance(error, NotImplementedError):
            return Observation(Ending.UNSUPPORTED, one_line(error))
        if isinstance(error, FileNotFoundError) and error.filename == "clang":
            return Observation(Ending.UNSUPPORTED, "a kernel would run on CPU")
        message = one_line(f"{type(error).__name__}: {error}")
        # Before a kernel is dispatched, only tinygrad's own checks can have raised.
        return Observation(Ending.ERROR if self._shaders else Ending.REFUSAL, message)
