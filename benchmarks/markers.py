"""Where the genes that textbooks name each type by come in its ranking."""

from __future__ import annotations

import warnings
from pathlib import Path

import pandas as pd
from harness import REAL_DATA, show

import cellfathom as cf

TEXTBOOK = pd.read_csv(Path(__file__).with_name("textbook_markers.csv"), comment="#")


def textbook_ranks() -> None:
    """Each listed gene's place among all genes of its type, in the default ranking."""
    ranked = []
    for name, listed in TEXTBOOK.groupby("data", sort=False):
        mdata = cf.read(REAL_DATA / name)
        cf.tl.contrast(mdata, "cell_type")
        table = cf.get.contrast(mdata, mod="rna")
        table["rank"] = table.groupby("group").cumcount() + 1
        ranks = table.set_index(["group", "feature"])["rank"]
        ranked.append(listed.join(ranks, on=["cell_type", "gene"]))
    ranked = pd.concat(ranked)
    show(f"{len(ranked)} model-labelled markers: median rank {ranked['rank'].median():g}", ranked.to_dict("records"))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    textbook_ranks()
