"""What the sound reference launches for a case, found without compiling or running a shader."""

import contextlib
import functools
import threading
from collections import defaultdict
from collections.abc import Mapping

from gpuconform_cases import catalogue
from gpuconform_cases.case import Case
from gpuconform_ref.faults.base import Fault, Launch
from gpuconform_ref.model import Model
from gpuconform_ref.runtime.context import Context
from gpuconform_ref.runtime.device import Device
from gpuconform_ref.runtime.parts import Parts
from gpuconform_ref.runtime.spec import ShaderSpec
from gpuconform_ref.runtime.uniforms import Uniform
from gpuconform_webgpu.adapters import Api

_MOST_ELEMENTS = 1 << 18


class _Idle:
    """Stands in for any object of WebGPU's API. It does nothing, and reads back zeros."""

    def __init__(self, **known: object) -> None:
        vars(self).update(known)

    def __getattr__(self, name: str) -> "_Idle":
        return self

    def __call__(self, *arguments: object, **keywords: object) -> "_Idle":
        return self

    def create_buffer(self, *, size: int, **keywords: object) -> "_Idle":
        return _Idle(size=size, read_mapped=lambda copy: bytes(size))


class Survey:
    """A guide to where to look: launches that depend on values read back may differ from the real ones."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._known: dict[Case, list[Launch]] = {}
        self._lock = threading.Lock()

    def op_for(self, fault: Fault) -> str | None:
        """The op whose base points lean most on the faulty code. Failing that, any that reaches it at all."""
        cases = [case for family in catalogue.all_families().values() for case in family.cases]
        shares: defaultdict[str, float] = defaultdict(float)
        with self._lock:
            for case in (case for case in cases if case.is_base):
                shares[case.op] += self._share(case, fault)
            if any(shares.values()):
                return max(shares, key=shares.__getitem__)
            return next((case.op for case in cases if self._share(case, fault)), None)

    def _share(self, case: Case, fault: Fault) -> float:
        launches = [] if case.must_reject or case.elements > _MOST_ELEMENTS else self._launches(case)
        return sum(map(fault.reaches, launches)) / max(len(launches), 1)

    @functools.cached_property
    def _context(self) -> Context:
        real: Device = Context(api=self._api).device
        return Context(
            api=self._api,
            device=_Idle(limits=real.limits, features=real.features, adapter=real.adapter),
            parts=Parts(render=lambda spec: "", pack_uniforms=self._note),
        )

    def _launches(self, case: Case) -> list[Launch]:
        if case not in self._known:
            context, self._noted = self._context, self._known.setdefault(case, [])
            # Zeros in place of real results may make an op give up. What came before still counts.
            with contextlib.suppress(Exception):
                Model(case.model(), context).run(case.feeds(0))
        return self._known[case]

    def _note(self, spec: ShaderSpec, uniforms: Mapping[str, Uniform]) -> bytes:
        # The cache's own copy, so that equal specs are kept once.
        self._noted.append(Launch(self._context.pipelines.get(spec).spec, uniforms))
        return b""
