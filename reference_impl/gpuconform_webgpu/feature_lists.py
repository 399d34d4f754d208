"""Reads `enableFeatures` and `disableFeatures`."""

from collections.abc import Collection

from gpuconform_webgpu.errors import FeatureError

Names = str | Collection[str] | None


def wishes(enable: Names, disable: Names, known: Collection[str] | None = None) -> dict[str, bool]:
    """Whether each feature that they name is wanted. Without `known`, any name will do."""
    enabled, disabled = _names(enable, known), _names(disable, known)
    if both := [name for name in enabled if name in disabled]:
        raise FeatureError(f"feature {both[0]!r} is both enabled and disabled")
    return dict.fromkeys(enabled, True) | dict.fromkeys(disabled, False)


def _names(names: Names, known: Collection[str] | None) -> list[str]:
    if isinstance(names, str):
        names = names.split(",") if names.strip() else []
    parsed = [name.strip() for name in names or ()]
    for name in parsed:
        if not name or (known is not None and name not in known):
            problem = f"unknown feature {name!r}" if name else "empty feature name"
            raise FeatureError(f"{problem}; choose from {', '.join(known)}" if known else problem)
        if parsed.count(name) > 1:
            raise FeatureError(f"feature {name!r} is named twice")
    return parsed
