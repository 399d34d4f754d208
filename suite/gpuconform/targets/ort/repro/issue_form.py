"""The fields of ONNX Runtime's issue templates, in their order, with the choices that they offer."""

from gpuconform.core.evidence import Evidence
from gpuconform.targets.ort.build import DISTRIBUTION, WHEEL

_UNKNOWN = "Other / Unknown"
_PLATFORMS = {"Linux": "Linux", "Windows": "Windows", "Darwin": "Mac"}
_ARCHITECTURES = {"x86_64": "X64", "amd64": "X64", "aarch64": "ARM64", "arm64": "ARM64"}


def general(evidence: Evidence, *, is_release: bool) -> dict[str, str]:
    machine, versions = evidence.machine, evidence.versions
    provider = WHEEL if WHEEL in versions else DISTRIBUTION
    return {
        "Urgency": "",
        "Platform": _PLATFORMS.get(machine.get("system", ""), _UNKNOWN),
        "OS Version": machine.get("release", _UNKNOWN),
        **_installation(versions.get(WHEEL) or versions.get("onnxruntime", _UNKNOWN), is_release),
        "ONNX Runtime API": "Python",
        "Architecture": _ARCHITECTURES.get(machine.get("architecture", "").lower(), _UNKNOWN),
        "Execution Provider": _UNKNOWN,
        "Execution Provider Library Version": f"WebGPU, {provider} {versions.get(provider, '')}",
    }


def web(version: str, *, is_release: bool) -> dict[str, str]:
    return {"Urgency": "", **_installation(version, is_release), "Execution Provider": "WebGPU"}


def _installation(version: str, is_release: bool) -> dict[str, str]:
    return {
        "ONNX Runtime Installation": "Released Package" if is_release else "Built from Source",
        "ONNX Runtime Version or Commit ID": version,
    }
