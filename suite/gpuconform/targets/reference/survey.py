"""What the sound reference launches for a case, found without compiling or running a shader."""

import contextlib
import functools
import threading
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from itertools import islice

from gpuconform_cases import catalogue
from gpuconform_cases.case import Case
from gpuconform_ref.faults.base import Fault, Kind, Launch
from gpuconform_ref.model import Model
from gpuconform_ref.runtime.context import Context
from gpuconform_ref.runtime.device import Device
from gpuconform_ref.runtime.parts import Parts
from gpuconform_ref.runtime.spec import ShaderSpec
from gpuconform_ref.runtime.uniforms import Uniform
from gpuconform_webgpu.adapters import Api

_MOST_ELEMENTS = 1 << 18
_MOST_OPS = 6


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

    def ops_for(self, fault: Fault) -> list[str]:
        """A few ops whose cases can show the fault. Running all would take too long."""
        with self._lock:
            if fault.kind is not Kind.KEY:
                return list(islice(self._reaching(fault), _MOST_OPS))
            # Without a collision here, only another toggle can make one, and that for any op.
            return list(islice(self._colliding(fault), _MOST_OPS)) or list(islice(self._reaching(fault), 1))

    def _reaching(self, fault: Fault) -> Iterator[str]:
        """First those whose base points lean most on the faulty code, then the others that reach it."""
        shares = {
            op: sum(self._share(case, fault) for case in cases if case.is_base)
            for op, cases in self._cases.items()
        }
        for op in sorted(shares, key=shares.__getitem__, reverse=True):
            if shares[op] or any(self._share(case, fault) for case in self._cases[op]):
                yield op

    def _colliding(self, fault: Fault) -> Iterator[str]:
        """Each op with a shader that has another's key, after the op of that other."""
        key, first, named = fault.parts().cache_key, dict[Hashable, tuple[ShaderSpec, str]](), set[str]()
        for op in self._reaching(fault):
            for spec in {launch.spec: None for case in self._cases[op] for launch in self._launches(case)}:
                other, others_op = first.setdefault(key(spec), (spec, op))
                if other != spec:
                    yield from (name for name in dict.fromkeys([others_op, op]) if name not in named)
                    named |= {others_op, op}

    def _share(self, case: Case, fault: Fault) -> float:
        launches = self._launches(case)
        return sum(map(fault.reaches, launches)) / max(len(launches), 1)

    @functools.cached_property
    def _cases(self) -> dict[str, list[Case]]:
        by_op = defaultdict[str, list[Case]](list)
        for family in catalogue.all_families().values():
            for case in family.cases:
                by_op[case.op].append(case)
        return by_op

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
            if case.must_reject or case.elements > _MOST_ELEMENTS:
                return []
            # Zeros in place of real results may make an op give up. What came before still counts.
            with contextlib.suppress(Exception):
                Model(case.model(), context).run(case.feeds(0))
        return self._known[case]

    def _note(self, spec: ShaderSpec, uniforms: Mapping[str, Uniform]) -> bytes:
        # The cache's own copy, so that equal specs are kept once.
        self._noted.append(Launch(self._context.pipelines.get(spec).spec, uniforms))
        return b""
