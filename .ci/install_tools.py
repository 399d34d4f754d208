"""Installs from conda-forge, into the folder given, the programs that the checks use."""

import sys
from pathlib import Path

from gpuconform_webgpu import conda_forge

TOOLS = ["actionlint 1.7.*", "shellcheck 0.11.*", "seaweedfs 4.18.*"]

if __name__ == "__main__":
    conda_forge.install(TOOLS, Path(sys.argv[1]))
