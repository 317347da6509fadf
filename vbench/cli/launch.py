"""`--ngpus N`: run the same command on N ranks, and pass on its exit code, which torchrun alone would turn into 1."""

import logging
import os
import signal
import sys
from pathlib import Path

from vbench import distributed

# Not `-m vbench`, which would prefer a checkout of VBench itself in the working folder.
_RANK_SCRIPT = "import sys; sys.path.append(sys.argv.pop(1)); from vbench.cli import main; sys.exit(main())"


def is_launched() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def on_ranks(count: int, words: list[str]) -> int:
    from torch.distributed.elastic.multiprocessing.api import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    from torch.distributed.run import parse_args, run

    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, distributed.cores_per_rank() // count)))
    logging.disable(logging.ERROR)  # the ranks say what went wrong themselves
    command = [sys.executable, "-P", "-c", _RANK_SCRIPT, str(Path(__file__).parents[2]), *words]
    try:
        run(parse_args(["--standalone", f"--nproc_per_node={count}", "--no_python", "--", *command]))
    except ChildFailedError as failure:
        codes = {rank: each.exitcode for rank, each in failure.failures.items()}
        if max(codes.values()) > 0 and -signal.SIGKILL not in codes.values():
            return max(codes.values())
        print(
            "vbench: a rank was killed, perhaps for lack of memory. Run the command again to resume.", file=sys.stderr
        )
        return 128 + signal.SIGKILL
    except SignalException as stop:
        return 128 + stop.sigval
    return 0
