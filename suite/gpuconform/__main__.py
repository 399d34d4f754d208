import sys

from gpuconform.cli import main

sys.exit(main())
