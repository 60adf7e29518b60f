"""Draw the figures of shapley.md and representatives.md: `python docs/figures/shapley.py DATA_FOLDER`."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt

import cellfathom as cf

HERE, DATA = Path(__file__).parent, Path(sys.argv[1])


def save(name, figure):
    """Write one figure beside this script."""
    figure.savefig(HERE / f"{name}.png", dpi=100)


blood = cf.read(DATA / "cite_pbmc_7k.h5mu")
blood["prot"].var_names = blood["prot"].var_names.str.removeprefix("prot_")
cf.run(blood)
cf.tl.shapley(blood, "cell_type")
save("shapley_dots", cf.pl.shapley(blood, "NK cells", remainder=True, return_fig=True))
save("shapley_importance", cf.pl.shapley_importance(blood, ["B cells", "NK cells", "Dendritic cells"], return_fig=True))
save("shapley_shares", cf.pl.shapley_shares(blood, return_fig=True))

cortex = cf.read(DATA / "snare_cortex_10k.h5mu")
cf.run(cortex)
cf.tl.shapley(cortex, "cell_type")
save("shapley_heatmap", cf.pl.shapley_heatmap(cortex, return_fig=True))

cf.tl.representatives(cortex, "humap")
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.8), layout="constrained")
cf.pl.humap(cortex, color="cell_type", ax=left, show=False).set_title(f"{cortex.n_obs:,} cells")
cf.pl.representatives(cortex, color="cell_type", ax=right, show=False)
right.set_title(f"{cortex.obs['representative'].sum():,} representatives")
save("representatives", figure)
