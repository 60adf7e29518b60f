"""Draw the figures of conditions.md. Usage: python docs/figures/conditions.py kang_ifnb_2800.h5ad."""

import sys
from pathlib import Path

import numpy as np

import cellfathom as cf

here = Path(__file__).parent
kang = cf.read(sys.argv[1])
cf.tl.contrast(kang, "condition", reference="ctrl", within="cell_type", sample_key="donor")
cf.pl.contrast(kang, n_features=8, return_fig=True).savefig(here / "conditions_contrast.png", dpi=110)

is_monocyte = (kang.obs["condition"] == "stim") & (kang.obs["cell_type"] == "CD14 Mono")
thinned = kang[~is_monocyte | (np.random.default_rng(0).random(kang.n_obs) <= 0.25)].copy()
cf.tl.abundance(thinned, "cell_type", condition_key="condition", sample_key="donor")
cf.pl.abundance(thinned, return_fig=True).savefig(here / "conditions_abundance.png", dpi=110)
