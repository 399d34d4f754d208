"""The target `ort-wheel@VERSION`: a release of onnxruntime that has the WebGPU provider built in."""

import functools
import pkgutil
import sys
from collections.abc import Sequence

from gpuconform.core.errors import BadInput
from gpuconform.targets.mutant import Mutant
from gpuconform.targets.ort import build
from gpuconform.targets.ort.target import Ort
from gpuconform.targets.runtime import Runtime
from gpuconform.targets.target import Target


class OrtWheel(Ort):
    kind = "ort-wheel"
    spellings = ("ort-wheel@VERSION",)
    runtime = f"{__name__}:start"
    modes = Target.modes

    @classmethod
    def diagnosis(cls) -> list[str]:
        return [f"ready; a release of {build.WHEEL} is fetched when it is first used"]

    @functools.cached_property
    def build(self) -> build.Build:
        if not build.is_version(self.release):
            raise BadInput(f"ort-wheel@ takes a release of {build.WHEEL}, such as 1.27.0")
        binaries = build.fetched(self.kind, build.WHEEL, self.release) / "onnxruntime" / "capi"
        library = next(binaries.glob("onnxruntime_pybind11_state*"), None)
        if library is None:
            raise BadInput(f"{binaries.parents[1]} is incomplete; delete it, and it is fetched again")
        return build.of_library(library, self.release)

    def mutants(self, seed: int) -> Sequence[Mutant]:
        """An edited copy loads only as a plugin."""
        return []

    def alternatives(self, version: str) -> list[str]:
        """The plugin is what replaces the wheel."""
        return [*(f"{Ort.kind}@{newest}" for newest in Ort.releases()[-1:]), *super().alternatives(version)]

    @classmethod
    def releases(cls) -> list[str]:
        return build.releases(build.WHEEL)


def start(found: build.Build, watched: bool = True) -> Runtime:
    """The wheel's package is named `onnxruntime` too, so it goes on the path before that is imported."""
    sys.path.insert(0, str(found.library.parents[2]))
    runtime: Runtime = pkgutil.resolve_name(f"{__name__}_runtime:WheelRuntime")(found, watched)
    return runtime
