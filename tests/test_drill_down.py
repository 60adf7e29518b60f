import anndata
import numpy as np
import pytest
from helpers import label_error, saved_and_read
from sklearn.metrics import adjusted_rand_score

import cellfathom as cf


@pytest.fixture(scope="module")
def _deep():
    return cf.run(cf.datasets.simulate(4_000, n_peaks=4_000, depth=3, rng=6), copy=True)


@pytest.fixture
def deep(_deep):
    return _deep.copy()


def test_sub_clusters_are_the_sibling_types_and_can_be_contrasted(deep):
    inside = deep.obs["lineage"] == deep.obs["lineage"].mode()[0]
    cf.tl.drill_down(deep, inside, key_added="one")
    np.testing.assert_array_equal(np.isfinite(deep.obsm["one"][:, 0]), inside)
    assert adjusted_rand_score(deep.obs["cell_type"][inside], deep.obs["one_cluster"][inside]) > 0.9
    cf.tl.contrast(deep, "one_cluster", groups="0", reference="1")
    assert cf.get.contrast(deep)["log10_q"].min() < -20


@pytest.mark.parametrize("rank", [0, 4, 9, 15])
def test_one_type_with_a_gradient_is_not_split(deep, rank):
    with pytest.warns(UserWarning, match="nothing further to split"):
        cf.tl.drill_down(deep, deep.obs["cell_type"].value_counts().index[rank], groupby="cell_type")
    assert deep.obs["drill_cluster"].nunique() == 1


@pytest.mark.parametrize("n", [12, 200, 2_000])
def test_noise_is_not_split(n):
    adata = anndata.AnnData(np.random.default_rng(n).poisson(np.geomspace(0.1, 9, 300), (n, 300)))
    with pytest.warns(UserWarning, match="nothing further to split"):
        cf.tl.drill_down(adata, np.ones(n, bool))


def test_masks_names_and_landmarks_select_alike(analysed):
    chosen = cf.get.landmarks(analysed).index[:30]
    analysed.obs["picked"] = cf.get.parents(analysed)[1].isin(chosen)
    analysed.obs["name"] = np.where(analysed.obs["picked"], "in", "out")
    for selection in (list(chosen), "picked", analysed.obs["picked"][::-1], analysed.obs["picked"].to_numpy(), "in"):
        cf.tl.drill_down(analysed, selection, groupby="name", recompute=False)
        np.testing.assert_array_equal(np.isfinite(analysed.obsm["drill"][:, 0]), analysed.obs["picked"])


def test_opening_levels_nests_and_keeps_the_frame(deep, tmp_path):
    cf.tl.humap(deep, fractions=(0.2, 0.2))
    inside, levels = deep.obs["lineage"].isin(["L0", "L1"]).to_numpy(), deep.obs["humap_level"].to_numpy()
    cf.tl.drill_down(deep, inside, recompute=False, context=True, key_added="outer")
    shown, top = deep.obsm["outer"], deep.obsm["X_humap_2"]
    np.testing.assert_array_equal(np.isfinite(shown[:, 0]), np.where(inside, levels >= 1, levels == 2))
    np.testing.assert_allclose(shown[~inside], top[~inside], atol=1e-4)
    assert np.nanmean(np.linalg.norm(shown - top, axis=1)[inside]) < 1.5

    deep = saved_and_read(deep, tmp_path)
    cf.tl.drill_down(deep, "L0", groupby="lineage", recompute=False, key_added="inner")
    assert (deep.uns["inner"]["params"]["parent"], deep.uns["inner"]["params"]["level"]) == ("outer", 0)
    inner = (deep.obs["lineage"] == "L0").to_numpy()
    errors = [label_error(deep.obsm[key][inner], deep.obs["cell_type"][inner]) for key in ("inner", "X_humap")]
    assert errors[0] < errors[1] + 0.05


def test_the_close_up_is_turned_like_the_map(deep):
    inside = deep.obs["lineage"].isin(["L0", "L1", "L2"]).to_numpy()
    cf.tl.drill_down(deep, inside)
    before, after = (deep.obsm[key][inside] - deep.obsm[key][inside].mean(axis=0) for key in ("X_humap", "drill"))
    assert np.corrcoef(before.ravel(), after.ravel())[0, 1] > 0.7


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        (np.zeros(1_500, bool), "0 cells"),
        (np.ones(9, bool), "one boolean for each"),
        ("nope", "none of these"),
        ([], "mask_obs"),
    ],
)
def test_bad_selections_are_refused(analysed, selection, message):
    with pytest.raises((ValueError, KeyError), match=message):
        cf.tl.drill_down(analysed, selection)
    assert "drill" not in analysed.obsm


def test_another_result_is_not_replaced(analysed):
    with pytest.raises(ValueError, match="already holds"):
        cf.tl.drill_down(analysed, "0", key_added="integrated")


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_interneurons_of_the_cortex_split(real_data, seed):
    data = cf.read(real_data("snare_cortex_10k.h5mu"))
    inside = data.obs["cell_type"].isin(["InP", "InS", "InV", "InN"])
    cf.tl.drill_down(data, inside, rng=seed)
    assert adjusted_rand_score(data.obs["cell_type"][inside], data.obs["drill_cluster"][inside]) > 0.25


def test_without_merging_there_are_leidens_pieces():
    adata = anndata.AnnData(np.random.default_rng(0).poisson(np.geomspace(0.1, 9, 300), (600, 300)))
    cf.tl.drill_down(adata, np.ones(600, bool), merge=False)
    assert adata.obs["drill_cluster"].nunique() > 3


def test_a_drill_down_is_never_coarser_than_the_overview(analysed):
    cf.tl.drill_down(analysed, list(analysed.obs["integrated_cluster"].cat.categories[1:]))
    inside = analysed.obs.dropna(subset="drill_cluster")
    assert inside.groupby("integrated_cluster", observed=True)["drill_cluster"].agg(lambda x: x.mode()[0]).is_unique


def test_the_glia_of_the_cortex_keep_their_microglia(real_data):
    data = cf.run(cf.read(real_data("snare_cortex_10k.h5mu")), copy=True)
    inside = data.obs["cell_type"].isin(["Ast", "Mic", "OPC", "OliI", "OliM"])
    cf.tl.drill_down(data, inside)
    is_microglia, clusters = data.obs["cell_type"][inside] == "Mic", data.obs["drill_cluster"][inside]
    is_theirs = clusters == clusters[is_microglia].mode()[0]
    assert is_theirs[is_microglia].mean() > 0.5
    assert is_microglia[is_theirs].mean() > 0.7
