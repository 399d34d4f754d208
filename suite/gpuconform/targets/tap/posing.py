"""Answers a runtime's questions about its device with those of a pose, in Dawn's function table."""

from typing import Any

from gpuconform.core.poses import Pose
from gpuconform.core.trace import NO_TAP
from gpuconform.targets.tap.table import FunctionTable
from gpuconform.targets.tap.webgpu import NO_TEXT, Pointer, chained, constants, ffi

_MATRICES = 0x50034
_FEATURES = {
    "shader-f16": constants.WGPUFeatureName_ShaderF16,
    "subgroups": constants.WGPUFeatureName_Subgroups,
    "subgroup-size-control": 0x17,
    "chromium-experimental-subgroup-matrix": _MATRICES,
}
_COMPONENT_TYPES = {"f32": 1, "f16": 2}
_LAST_COMPONENT_TYPE = 6
_NO_SUBGROUPS = (0, 0)


class Poser:
    """The device itself is unchanged. Where shaders really run on it, a pose gets no more than it has."""

    def __init__(self, table: FunctionTable) -> None:
        self.request, self._table = NO_TAP, table
        self._lacks_features = False
        self._arrays: dict[tuple[object, ...], Pointer] = {}
        for name, change in {
            "DeviceGetAdapterInfo": self._adapter_info,
            "DeviceGetLimits": self._limits,
            "DeviceGetFeatures": self._features,
            "DeviceHasFeature": self._has_feature,
        }.items():
            table.wrap(name, self._when_posing(change))
        for name, pointer in {
            "AdapterInfoFreeMembers": lambda info: info.vendor.data,
            "SupportedFeaturesFreeMembers": lambda supported: supported.features,
            "AdapterPropertiesSubgroupMatrixConfigsFreeMembers": lambda matrices: matrices.configs,
        }.items():
            table.wrap(name, self._unless_ours(pointer))

    @property
    def could_compile(self) -> bool:
        """False under a pose with features that the device does not really have."""
        return not (self.request.pose and self._lacks_features)

    def _when_posing(self, change: Any) -> Any:
        def wrapper(inner: Any, *given: Any) -> Any:
            return change(self.request.pose, inner, *given) if self.request.pose else inner(*given)

        return wrapper

    def _unless_ours(self, pointer_in: Any) -> Any:
        return lambda free, whole: None if pointer_in(whole) in self._arrays.values() else free(whole)

    def _array(self, kind: str, *items: Any) -> Pointer:
        """Memory that lasts, since the runtime keeps pointers into it."""
        return self._arrays.setdefault((kind, *items), ffi.new(f"{kind}[]", items or 1))

    def _text(self, text: str) -> dict[str, object]:
        return {"data": self._array("char", *(bytes([byte]) for byte in text.encode())), "length": len(text)}

    def _adapter_info(self, pose: Pose, inner: Any, device: Pointer, info: Pointer) -> Any:
        chain, matrices = info.nextInChain, chained(info, "AdapterPropertiesSubgroupMatrixConfigs")
        if not self._table.real("DeviceHasFeature")(device, _MATRICES):
            info.nextInChain = ffi.NULL
        status, info.nextInChain = inner(device, info), chain
        self._table.real("AdapterInfoFreeMembers")(info[0])
        info.vendor, info.architecture = self._text(pose.vendor), self._text(pose.architecture)
        info.device = info.description = NO_TEXT
        info.subgroupMinSize, info.subgroupMaxSize = pose.subgroup_sizes or _NO_SUBGROUPS
        if matrices:
            self._matrices(pose, matrices)
        return status

    def _matrices(self, pose: Pose, matrices: Pointer) -> None:
        # Later versions of Dawn end each entry with two subgroup sizes. Word 7 is then a type, not M.
        has_sizes = matrices.configCount > 1 and matrices.configs[7] <= _LAST_COMPONENT_TYPE
        sizes = (pose.subgroup_size, pose.subgroup_size) if has_sizes else ()
        self._table.real("AdapterPropertiesSubgroupMatrixConfigsFreeMembers")(matrices[0])
        entries = [(_COMPONENT_TYPES[a], _COMPONENT_TYPES[b], *mnk, *sizes) for a, b, *mnk in pose.matrices]
        matrices.configs = self._array("uint32_t", *(word for entry in entries for word in entry))
        matrices.configCount = len(entries)

    def _limits(self, pose: Pose, inner: Any, device: Pointer, limits: Pointer) -> Any:
        status = inner(device, limits)
        for name, value in pose.limits.items():
            setattr(limits, name, value if self.request.is_dry else min(value, getattr(limits, name)))
        return status

    def _offered(self, pose: Pose, real: set[int]) -> set[int]:
        posed = {_FEATURES[name] for name, has in pose.features.items() if has}
        return real - {*_FEATURES.values()} | (posed if self.request.is_dry else posed & real)

    def _features(self, pose: Pose, inner: Any, device: Pointer, supported: Pointer) -> None:
        inner(device, supported)
        offered = self._offered(pose, real := set(supported.features[0 : supported.featureCount]))
        self._lacks_features = bool(offered - real)
        self._table.real("SupportedFeaturesFreeMembers")(supported[0])
        supported.features, supported.featureCount = self._array("WGPUFeatureName", *offered), len(offered)

    def _has_feature(self, pose: Pose, inner: Any, device: Pointer, feature: int) -> bool:
        return feature in self._offered(pose, {feature} if inner(device, feature) else set())
