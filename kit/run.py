#!/usr/bin/env python3
"""The GPU kit's entry point, which is packed as `run`. See docs/reference/gpu-kit.md."""

import sys
from pathlib import Path

from runner.command_line import main

if __name__ == "__main__":
    sys.exit(main(Path(__file__).resolve().parent, sys.argv[1:]))
