"""The figures of the README and of the page on the map: python docs/figures/main_road.py DATA_FOLDER."""

import sys
from pathlib import Path

import cellfathom as cf

here, cortex = Path(__file__).parent, cf.read(Path(sys.argv[1]) / "snare_cortex_10k.h5mu")
cf.run(cortex)
cf.pl.levels(cortex, color="cell_type", return_fig=True).savefig(here / "levels.png", dpi=90)
cf.tl.drill_down(cortex, cortex.obs["cell_type"].str.startswith("E5"), key_added="layer 5")
cf.pl.drill_down(cortex, "layer 5", return_fig=True).savefig(here / "drill-down.png", dpi=90)
