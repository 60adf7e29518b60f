"""Draw cluster-tree.png: python docs/figures/clusters.py DATA_FOLDER."""

import sys
from pathlib import Path

import cellfathom as cf

cortex = cf.read(Path(sys.argv[1]) / "snare_cortex_10k.h5mu")
cf.pp.reduce(cortex)
cf.tl.integrate(cortex)
cf.tl.cluster(cortex)
commonest = cortex.obs.groupby("integrated_cluster", observed=True)["cell_type"].agg(lambda types: types.mode()[0])
names = [f"{cluster}: {label}" for cluster, label in commonest.items()]
cortex.obs["integrated_cluster"] = cortex.obs["integrated_cluster"].cat.rename_categories(names)
cf.pl.cluster_tree(cortex, return_fig=True).savefig(Path(__file__).with_name("cluster-tree.png"), dpi=110)
