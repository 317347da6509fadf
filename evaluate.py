"""The script for torchrun. It takes the flags of `vbench evaluate`."""

import sys

from vbench.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
