"""What the sound reference launches for a case, found without compiling or running a shader."""

import contextlib
import threading
from collections.abc import Mapping
from typing import Any

from gpuconform.core.configuration import Options
from gpuconform.targets.reference.target import limits_in
from gpuconform_cases.case import Case
from gpuconform_ref.faults.base import Launch
from gpuconform_ref.model import Model
from gpuconform_ref.runtime.context import Context
from gpuconform_ref.runtime.device import Device
from gpuconform_ref.runtime.parts import Parts
from gpuconform_ref.runtime.spec import ShaderSpec
from gpuconform_ref.runtime.uniforms import Uniform


class _Idle:
    """Stands in for any object of WebGPU's API. It does nothing, and reads back zeros."""

    def __init__(self, **known: object) -> None:
        vars(self).update(known)

    def __getattr__(self, name: str) -> "_Idle":
        return self

    def __call__(self, *arguments: object, **keywords: object) -> "_Idle":
        return self

    def create_buffer(self, *, size: int, **keywords: object) -> "_Idle":
        return _Idle(size=size)

    def read_buffer(self, buffer: Any, offset: int, size: int) -> bytes:
        return bytes(size)


class Survey:
    """A guide to where to look: launches that depend on values read back may differ from the real ones."""

    def __init__(self, options: Options) -> None:
        disabled = options.get("disableFeatures")
        real: Device = Context(disable_features=disabled).device
        self._context = Context(
            disable_features=disabled,
            limits=limits_in(options),
            device=_Idle(limits=real.limits, features=real.features, adapter=real.adapter),
            parts=Parts(render=lambda spec: "", pack_uniforms=self._note),
        )
        self._known: dict[Case, list[Launch]] = {}
        self._lock = threading.Lock()

    def launches(self, case: Case) -> list[Launch]:
        with self._lock:
            if case not in self._known:
                self._noted = self._known[case] = []
                # Zeros in place of real results may make an op give up. What came before still counts.
                with contextlib.suppress(Exception):
                    Model(case.model(), self._context).run(case.feeds(0))
            return self._known[case]

    def _note(self, spec: ShaderSpec, uniforms: Mapping[str, Uniform]) -> bytes:
        # The cache's own copy, so that equal specs are kept once.
        self._noted.append(Launch(self._context.pipelines.get(spec).spec, uniforms))
        return b""
