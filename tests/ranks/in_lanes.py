"""The command line, with several videos in hand on each rank as on a GPU."""

import sys

from vbench.cli import main
from vbench.scorers import Scorers

Scorers.lanes = lambda self, _: self.all * 3
sys.exit(main())
