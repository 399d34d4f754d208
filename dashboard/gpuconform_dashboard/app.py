"""The script that Streamlit runs for each view. Its argument is the store."""

import sys

from gpuconform_dashboard.frame import show

show(sys.argv[1])
