"""Every analysis that reads counts, run on one small data set, to compare the places where counts can be."""

import warnings
from functools import cache
from unittest.mock import patch

import anndata
import numpy as np
import pandas as pd

import cellfathom as cf
from cellfathom.core.counts import blocks


def sample():
    data = cf.datasets.simulate(400, n_genes=120, n_peaks=300, n_batches=2, depth=0.3)
    data["rna"].var["interval"] = [f"chr1:{2_000 * i + 1}-{2_000 * i + 900}" for i in range(120)]
    return data


def save(data, path):
    with warnings.catch_warnings(), anndata.settings.override(allow_write_nullable_strings=True):
        warnings.simplefilter("ignore")
        data.write_zarr(path) if path.suffix == ".zarr" else data.write(path)
    return path


def small_blocks():
    return patch.object(blocks, "BLOCK_ENTRIES", 8_000)


def results(data):
    with small_blocks():
        cf.run(data)
        cf.tl.denoise(data)
        cf.tl.drill_down(data, data.obs["time"] > 0.5)
        cf.tl.shapley(data, "lineage", n_cells=10, n_features=5, n_permutations=4)
        cf.tl.links(data, window=10_000)
        found = {
            "map": data.obsm["X_humap"].copy(),
            "markers": cf.get.contrast(data),
            "denoised": cf.get.denoised(data, ["gene1", "chr1:0-500"]),
            "drill_down": data.obsm["drill"],
            "shapley": cf.get.shapley(data, "L0").values,
            "links": cf.get.links(data, fdr=1),
            "pseudobulk": cf.get.pseudobulk(data, "lineage", sample_key="batch", mod="atac").to_df(),
        }
        query = sample()
        cf.tl.map_query(query, data, key_added="there")
        cf.tl.map_query(data, _reference(), key_added="here")
    return found | {"as reference": query.obsm["there"], "as query": data.obsm["here"]}


@cache
def _reference():
    return cf.run(sample(), copy=True)


@cache
def expected_results():
    return results(sample())


def assert_same_results(found, expected):
    for name, result in expected.items():
        assert len(result), name
        if isinstance(result, pd.DataFrame):
            pd.testing.assert_frame_equal(found[name], result, check_exact=True, check_index_type=False, obj=name)
        else:
            np.testing.assert_array_equal(found[name], result, err_msg=name)
