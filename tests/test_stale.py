"""Results after the groups, keys or earlier steps that they rest on have changed."""

import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from helpers import joined

import cellfathom as cf


def test_a_masked_contrast_follows_its_column(analysed):
    analysed.obs["side"] = pd.Categorical(np.where(analysed.obs["time"] > 0, "a", "b"))
    cf.tl.contrast(analysed, "side", mask_obs=analysed.obs["lineage"] == "L1")
    before = cf.get.contrast(analysed, "a")["t"]
    analysed.obs["side"] = analysed.obs["side"].cat.rename_categories({"a": "b", "b": "a"})
    pd.testing.assert_series_equal(cf.get.contrast(analysed, "b")["t"], before)
    analysed.obs["side"] = analysed.obs["side"].array[::-1]
    with pytest.raises(ValueError, match=r"stale: obs\['side'\]"):
        cf.get.contrast(analysed)


def test_reclustering_withdraws_the_rankings_that_scanpy_would_show(analysed):
    cf.tl.cluster(analysed)
    assert len(sc.get.rank_genes_groups_df(analysed["rna"], "0", key="contrast")) == 100
    cf.tl.cluster(analysed, resolution=0.05)
    with pytest.raises(KeyError):
        sc.get.rank_genes_groups_df(analysed["rna"], "0", key="contrast")
    with pytest.raises(ValueError, match="stale"):
        cf.get.contrast(analysed)


def test_a_biplot_uses_the_groups_present_names(analysed):
    cf.tl.correspondence(analysed, "lineage", n_replicates=20)
    before = cf.pl.correspondence(analysed, group="L0", n_features=0, show=False).texts[0].xy
    analysed.obs["lineage"] = analysed.obs["lineage"].cat.rename_categories({"L0": "L1", "L1": "L0"})
    assert cf.pl.correspondence(analysed, group="L1", n_features=0, show=False).texts[0].xy == before


@pytest.mark.parametrize("function", ["shapley", "correspondence", "humap", "som", "cluster", "quasi_zoom"])
def test_one_functions_key_is_refused_to_another(analysed, function):
    cf.tl.drill_down(analysed, "0", recompute=False, key_added="mine")
    with pytest.raises(ValueError, match=r"already holds a result of cf\.tl\.drill_down"):
        getattr(cf.tl, function)(analysed, key_added="mine")


def test_a_drill_down_whose_parent_moved_is_drawn_beside_the_map(analysed):
    for key, lineages in (("outer", ["L0", "L1"]), ("inner", "L0"), ("outer", "L3")):
        cf.tl.drill_down(analysed, lineages, groupby="lineage", key_added=key)
    assert cf.pl.drill_down(analysed, "inner", show=False)[0].get_title().endswith("cells of the map")


def test_an_opened_level_is_stale_once_the_hierarchy_is_rebuilt(analysed):
    cf.tl.humap(analysed, fractions=(0.3, 0.3))
    cf.tl.drill_down(analysed, "0", recompute=False)
    cf.tl.humap(analysed, fractions=(0.5, 0.3))
    with pytest.raises(ValueError, match="stale"):
        cf.pl.drill_down(analysed, show=False)


def test_a_drill_down_keeps_given_weights(analysed):
    cf.tl.integrate(analysed, weights={"rna": 1, "atac": 0})
    cf.tl.drill_down(analysed, (analysed.obs["lineage"] == "L1").astype(int))
    np.testing.assert_array_equal(analysed.obs["drill_cluster"].notna(), analysed.obs["lineage"] == "L1")
    assert analysed.uns["drill"]["weights"]["atac"] < 0.01


def test_the_weight_of_a_removed_modality_goes(analysed):
    alone = joined(rna=analysed["rna"])
    alone.obs, alone.uns = analysed.obs, dict(analysed.uns)
    cf.tl.integrate(alone)
    assert list(alone.obs.filter(like="_weight")) == ["rna_weight"]
