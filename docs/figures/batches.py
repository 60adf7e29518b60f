"""Draw batches.png, from the blood of Kang et al. (2018). Usage: python docs/figures/batches.py kang.h5ad."""

import sys
from pathlib import Path

import cellfathom as cf

cells = cf.read(sys.argv[1])
cf.run(cells, batch_key="condition")
cf.pl.batches(cells, return_fig=True).savefig(Path(__file__).with_name("batches.png"), dpi=110)
