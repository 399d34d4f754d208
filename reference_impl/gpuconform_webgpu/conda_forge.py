"""Installs packages from conda-forge, or from the mirror that the user's conda is set up with."""

import asyncio
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import rattler
import yaml

_CHANNEL = "conda-forge"
_SECONDS = 900


def install(packages: Sequence[str], prefix: Path) -> None:
    # The downloads are not kept: the prefix is linked to them, so damage to it would come back from there.
    with tempfile.TemporaryDirectory(dir=prefix.parent) as scratch:
        try:
            asyncio.run(asyncio.wait_for(_install(packages, prefix, Path(scratch)), _SECONDS))
        except TimeoutError:
            raise TimeoutError(f"not done in {_SECONDS} s") from None


async def _install(packages: Sequence[str], prefix: Path, scratch: Path) -> None:
    records = await rattler.solve(
        [channel()],
        packages,
        gateway=rattler.Gateway(scratch / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, scratch / "packages", show_progress=False)


def channel() -> str:
    """A URL if there is a mirror, and otherwise its name."""
    settings = _conda_settings()
    if mirrors := (settings.get("mirrored_channels") or {}).get(_CHANNEL):
        return str(mirrors[0])
    alias = os.environ.get("CONDA_CHANNEL_ALIAS") or settings.get("channel_alias")
    server = (settings.get("custom_channels") or {}).get(_CHANNEL) or alias
    return f"{server.rstrip('/')}/{_CHANNEL}" if server else _CHANNEL


def _conda_settings() -> dict[str, Any]:
    """A later file overrides an earlier one."""
    usual = (
        "/etc/conda/.condarc",
        "~/.config/conda/.condarc",
        "~/.conda/.condarc",
        "~/.condarc",
        "~/.mambarc",
    )
    settings: dict[str, Any] = {}
    for name in (*usual, os.environ.get("CONDARC", "")):
        if (path := Path(name).expanduser()).is_file():
            with path.open("rb") as file:
                settings |= yaml.safe_load(file) or {}
    return settings
