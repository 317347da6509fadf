"""Write pip's installation report as a constraints file. `make lock` runs this."""

import json
import sys
from pathlib import Path

HEADER = "# Written by `make lock`. A pin such as torch==2.16.0 accepts any build of that release: CPU, CUDA or ROCm.\n"
# These depend on the build of torch, which pins them itself.
UNPINNED_PREFIXES = ("nvidia-", "cuda-", "triton", "vbench-harness")


def write_constraints(report_path: Path, constraints_path: Path) -> None:
    """Pin every package in the report to its public version."""
    versions = {}
    for package in json.loads(report_path.read_bytes())["install"]:
        name = package["metadata"]["name"].lower().replace("_", "-")
        if not name.startswith(UNPINNED_PREFIXES):
            versions[name] = package["metadata"]["version"].partition("+")[0]
    pins = [f"{name}=={version}\n" for name, version in sorted(versions.items())]
    constraints_path.write_text(HEADER + "".join(pins))


if __name__ == "__main__":
    write_constraints(Path(sys.argv[1]), Path(sys.argv[2]))
