"""Write the files of this folder. Run it with the released cellfathom, commit 71f65a5, and never with a later one.

`format_1.h5mu` is a small simulated analysis with every kind of stored result, and `format_1_query.h5ad` holds new
cells that were mapped onto it. `answers.h5` is what the release answered when asked about them, and `interface.json`
lists its public names, arguments and command-line options.
"""

import inspect
import json
import warnings
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import typer

import cellfathom as cf
from cellfathom.cli import app

FOLDER = Path(__file__).parent
N_REFERENCE, N_QUERY, N_GENES = 300, 60, 150
FUNCTIONS = ("explore", "read", "read_annotations", "run", "split_modalities", "subset_lazily", "write_report")


def analysed():
    """The reference and the query."""
    cells = cf.datasets.simulate(N_REFERENCE + N_QUERY, n_genes=N_GENES, n_peaks=200, n_batches=8, damaged=0, rng=11)
    cells["rna"].var["interval"] = [f"chr1:{2_000 * i}-{2_000 * i + 1}" for i in range(N_GENES)]
    cells["rna"].var["mt"] = np.arange(N_GENES) < 5
    cells.obs["site"] = pd.Categorical(np.where(cells.obs["batch"].cat.codes < 4, "north", "south"))
    mdata, query = cells[:N_REFERENCE].copy(), cells["rna"][N_REFERENCE:].copy()

    cf.pp.qc(mdata, min_counts=100)
    cf.run(mdata, batch_key="site")
    mdata.obs["qc_pct_mito"] += 30 * (mdata.obs["integrated_cluster"] == "1").astype(np.float32)
    cf.tl.flag_clusters(mdata)
    cf.tl.flag_clusters(mdata, "lineage")
    cf.tl.spectral_entropy(mdata)
    cf.tl.local_low_rank(mdata)
    cf.tl.potential(mdata)
    cf.tl.denoise(mdata)
    cf.tl.integrate(mdata, weights={"rna": 3, "atac": 1}, key_added="other")
    cf.tl.humap(mdata, neighbors_key="other", fractions=(0.3, 0.3), key_added="other_map")
    cf.tl.drill_down(mdata, ["L0", "L1", "L2"], groupby="lineage")
    cf.tl.drill_down(mdata, ["L0", "L1"], groupby="lineage", key_added="nested")
    cf.tl.drill_down(mdata, "L3", groupby="lineage", recompute=False, humap_key="other_map", key_added="opened")
    cf.tl.contrast(mdata, "lineage", mask_obs=mdata.obs["site"] == "north", n_markers=10, key_added="north")
    cf.tl.contrast(mdata, "site", sample_key="batch", n_markers=10, key_added="sites")
    cf.tl.shapley(mdata, n_cells=5, n_features=8)
    cf.tl.links(mdata, window=2_000)
    cf.tl.representatives(mdata, n_representatives=30)
    cf.tl.correspondence(mdata, "lineage", sample_key="batch", n_replicates=20, n_features=30, n_components=2)
    cf.tl.contiguity(mdata, n_components=2)
    cf.tl.som(mdata, shape=4)
    cf.tl.elastic_map(mdata, shape=5)
    cf.tl.quasi_zoom(mdata, ["L0", "L1"], groupby="lineage", shape=4)
    cf.tl.topic_forest(mdata, "time", groupby="lineage")
    cf.tl.directions(mdata)

    cf.tl.map_query(query, mdata, labels="lineage")
    cf.tl.elastic_project(query, mdata)
    return mdata, query


def answers(mdata):
    """What each function of `get` says of the stored results."""
    explanation = cf.get.shapley(mdata, "0")
    tables = {
        "contrast": cf.get.contrast(mdata, n_features=15),
        "contrast_of_masked_cells": cf.get.contrast(mdata, n_features=15, key="north"),
        "contrast_of_samples": cf.get.contrast(mdata, n_features=15, key="sites"),
        "landmarks": cf.get.landmarks(mdata, key="other_map"),
        "parents": cf.get.parents(mdata, key="other_map").rename(columns=str),
        "links": cf.get.links(mdata, fdr=1),
        "skipped_links": cf.get.links(mdata, skipped=True),
        "shapley": pd.DataFrame(explanation.values, explanation.instance_names, explanation.feature_names),
        "pseudobulk": cf.get.pseudobulk(mdata, "site", sample_key="batch", mod="rna").to_df(),
        "denoised": cf.get.denoised(mdata, [*mdata["rna"].var_names[::10], *mdata["atac"].var_names[::20]]),
    }
    return {name: plain(table) for name, table in tables.items()}


def plain(table):
    """A table of numbers and Python strings, which every version of pandas reads alike."""
    text = table.select_dtypes(exclude="number").columns
    table = table.assign(**{name: [str(value) for value in table[name]] for name in text})
    table = table.astype(dict.fromkeys(text, object))
    return table.set_axis(pd.Index([str(name) for name in table.index], dtype=object))


def interface():
    """The arguments of each public function, and the options of each command."""
    functions = {name: getattr(cf, name) for name in FUNCTIONS}
    for space in ("pp", "tl", "get", "pl", "datasets", "metrics"):
        module = getattr(cf, space)
        functions |= {f"{space}.{name}": getattr(module, name) for name in module.__all__}
    commands = typer.main.get_command(app).commands
    return {
        "functions": {name: arguments(function) for name, function in functions.items()},
        "commands": {
            name: [option for parameter in command.params for option in (*parameter.opts, *parameter.secondary_opts)]
            for name, command in commands.items()
        },
    }


def arguments(function):
    parameters = inspect.signature(function).parameters.values()
    return {
        "positional": [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD],
        "keyword": [p.name for p in parameters if p.kind is p.KEYWORD_ONLY],
        "required": [p.name for p in parameters if p.default is p.empty and p.kind is not p.VAR_KEYWORD],
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    mdata, query = analysed()
    mdata.write(FOLDER / "format_1.h5mu", compression="gzip")
    query.write(FOLDER / "format_1_query.h5ad", compression="gzip")
    with h5py.File(FOLDER / "answers.h5", "w") as file:
        for name, table in answers(cf.read(FOLDER / "format_1.h5mu")).items():
            anndata.io.write_elem(file, name, table)
    lines = [
        f"{json.dumps(kind)}: {{\n"
        + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in entries.items())
        + "\n}"
        for kind, entries in interface().items()
    ]
    (FOLDER / "interface.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
