"""Installs from conda-forge, into the folder given, the programs that the checks use."""

import asyncio
import sys

import rattler

TOOLS = ["actionlint 1.7.*", "shellcheck 0.11.*", "seaweedfs 4.18.*"]


async def install(prefix: str) -> None:
    records = await rattler.solve(["conda-forge"], TOOLS, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1]))
