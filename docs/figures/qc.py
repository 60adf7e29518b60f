"""Draw qc.png. Usage: python docs/figures/qc.py filtered_feature_bc_matrix.h5."""

import sys
from pathlib import Path

import cellfathom as cf

mdata = cf.read(sys.argv[1])
cf.pp.qc(mdata)
cf.run(mdata)
cf.pl.qc(mdata, return_fig=True).savefig(Path(__file__).with_name("qc.png"), dpi=130)
