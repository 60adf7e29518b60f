import anndata
import numpy as np
import pandas as pd
import pytest
from helpers import joined, saved_and_read
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import roc_auc_score

import cellfathom as cf
from cellfathom import store
from cellfathom.core.qc.screening import medians


def cells(depths, mito=0.02, seed=0):
    shares = np.column_stack([np.broadcast_to(mito, len(depths)), np.full((len(depths), 49), 1 / 49)])
    shares[:, 1:] *= 1 - shares[:, :1]
    counts = np.random.default_rng(seed).multinomial(np.asarray(depths, dtype=int), shares)
    var = pd.DataFrame(index=["mt-Co1", "Mtor", *(f"g{i}" for i in range(48))])
    return anndata.AnnData(sparse.csr_matrix(counts, dtype=np.float32), var=var)


def removed(data):
    return dict(data.uns["qc"]["removed"].to_numpy())


def test_cells_damaged_in_one_modality_stay(counts):
    cf.pp.qc(counts)
    assert counts.n_obs == 1_500
    assert removed(counts) == {}
    np.testing.assert_array_equal(counts.obs["qc_atac_counts"], np.ravel(counts["atac"].X.sum(axis=1)))
    np.testing.assert_array_equal(counts.obs["qc_rna_features"], counts["rna"].X.getnnz(axis=1))


@pytest.mark.parametrize("name", ["snare_cortex_10k.h5mu", "scicar_kidney_5k.h5mu", "cite_pbmc_7k.h5mu"])
def test_shallow_real_cells_stay(real_data, name):
    assert removed(cf.pp.qc(cf.read(real_data(name)), copy=True)) == {}


def test_only_cells_that_are_nearly_empty_everywhere_go_and_the_rest_stay_paired():
    rna, other = cells([5, 5, 5, 0, *[500] * 26]), cells([500, 3, 500, 0, *[500] * 26], seed=1)
    mdata = joined(rna=rna, atac=other[[name for name in other.obs_names[::-1] if name != "2"]].copy())
    mdata.obs["n"], mdata.obsm["X_n"] = mdata.obs_names.astype(int), mdata.obs_names.to_numpy(dtype=int)[:, None]
    assert cf.pp.qc(mdata, copy=True).n_obs == 27
    assert mdata.n_obs == 30
    assert "qc" not in mdata.uns
    cf.pp.qc(mdata)
    assert removed(mdata) == dict.fromkeys("123", "nearly empty")
    assert list(mdata.obs["n"]) == list(mdata.obsm["X_n"][:, 0]) == list(mdata.obs_names.astype(int))
    assert (mdata["atac"].X != other[mdata["atac"].obs_names].X).nnz == 0
    assert list(mdata[["0", "7"]]["atac"].obs_names.sort_values()) == ["0", "7"]
    assert mdata.obs.loc["0", ["qc_rna_counts", "qc_atac_counts"]].tolist() == [5, 500]


def test_a_shallow_sample_is_judged_by_its_own_depth():
    adata = cells([5_000] * 40 + [60] * 20)
    adata.obs["sample"] = ["deep"] * 40 + ["shallow"] * 20
    assert cf.pp.qc(adata, batch_key="sample", copy=True).n_obs == 60


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_thresholds_are_recorded_over_calls_and_saved(tmp_path, suffix):
    adata = cells([199, 200, 9_000, *[1_000] * 27], mito=[0.02] * 3 + [0.5] + [0.02] * 26)
    adata.raw, adata.layers["counts"] = adata, adata.X.copy()
    cf.pp.qc(adata)
    adata = saved_and_read(adata, tmp_path, suffix)
    cf.pp.qc(adata, min_counts=200, max_counts=5_000)
    cf.pp.qc(adata, max_mito=20)
    assert removed(saved_and_read(adata, tmp_path, suffix)) == {
        "0": "fewer than 200 rna counts",
        "2": "more than 5,000 rna counts",
        "3": "more than 20% mitochondrial",
    }
    assert adata.raw.shape == adata.layers["counts"].shape == (27, 50)
    dense = adata.X.toarray()
    np.testing.assert_allclose(adata.obs["qc_pct_mito"], 100 * dense[:, 0] / dense.sum(axis=1), rtol=1e-5)


@pytest.mark.parametrize("backed", [True, "dask"])
@pytest.mark.parametrize("whole", [True, False])
def test_counts_on_disk_stay_there(counts, tmp_path, backed, whole):
    data = counts if whole else counts["rna"]
    saved_and_read(data, tmp_path, "zarr")
    lazy = cf.read(tmp_path / "saved.zarr", backed=backed)
    for one in (data, lazy):
        cf.pp.qc(one, min_counts=100)
    assert removed(lazy) == removed(data) != {}
    for ours, theirs in zip(store.modalities(lazy), store.modalities(data), strict=True):
        assert not sparse.issparse(ours.adata.X)
        assert (ours.matrix(None).take().to_csr(ours.adata.n_vars) != theirs.adata.X).nnz == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"min_counts": 1e6}, "Only 0 cells .*fewer than 1,000,000"),
        ({"min_counts": {"prot": 1}}, "names .'prot'."),
        ({"max_counts": np.nan}, "must be a number"),
        ({"max_mito": 10}, "none is named like MT-CO1"),
        ({"max_doublet_score": 25}, "from 0 to 1"),
    ],
)
def test_bad_thresholds_change_nothing(counts, arguments, cause):
    with pytest.raises((ValueError, KeyError), match=cause):
        cf.pp.qc(counts, **arguments)
    assert counts.n_obs == 1_500
    assert "qc_rna_counts" not in counts.obs


def test_values_that_are_not_counts_take_no_threshold():
    adata = cells([0, 3, *[500] * 28])
    adata.X = adata.X.log1p()
    with pytest.raises(ValueError, match="holds no counts"):
        cf.pp.qc(adata, min_counts=100)
    assert removed(cf.pp.qc(adata, copy=True)) == {"0": "nearly empty"}


def test_droplets_are_refused_unless_there_is_a_threshold():
    adata = cells([3_000] * 150 + [0, 1, 2, 30] * 500)
    with pytest.raises(ValueError, match="filtered_feature_bc_matrix"):
        cf.pp.qc(adata)
    with pytest.warns(UserWarning, match="Most cells were removed"):
        cf.pp.qc(adata, min_counts=500)
    assert adata.n_obs == 150


def test_planted_doublets_are_scored_flagged_and_removed():
    mdata = cf.datasets.simulate(700, n_peaks=50, depth=3, damaged=0)
    single, lineage = mdata["rna"].X, mdata.obs["lineage"].cat.codes.to_numpy()
    pairs = single[np.flatnonzero(lineage == 0)[:30]] + single[np.flatnonzero(lineage == 1)[:30]]
    adata = anndata.AnnData(sparse.vstack([single, pairs]).tocsr())
    adata.obs["group"] = [*map(str, lineage), *["both"] * 30]
    with pytest.raises(ValueError, match="Doublet scores need a sample of 100"):
        cf.pp.qc(adata[:50].copy(), doublets=True)
    cf.pp.qc(adata, doublets=True)
    cf.tl.flag_clusters(adata, "group")
    scores = adata.obs["qc_doublet_score"]
    assert roc_auc_score(adata.obs["group"] == "both", scores) > 0.95
    assert list(adata.uns["qc"]["group_flags"]["group"]) == ["both"]
    cf.pp.qc(adata, max_doublet_score=0.1)
    assert set(removed(adata)) == set(scores.index[scores > 0.1])


def test_damaged_clusters_are_flagged_and_drawn(tmp_path):
    adata = cells([2_000] * 60 + [300] * 15 + [2_000] * 15, mito=[0.03] * 75 + [0.4] * 15)
    adata.obs["integrated_cluster"] = ["a"] * 30 + ["b"] * 29 + [None] + ["thin/$"] * 15 + ["dying"] * 15
    with pytest.raises(KeyError, match=r"Run cf\.pp\.qc first"):
        cf.tl.flag_clusters(adata)
    cf.pp.qc(adata)
    cf.tl.flag_clusters(adata)
    flags = dict(saved_and_read(adata, tmp_path).uns["qc"]["flags"].to_numpy())
    assert set(flags) == {"dying", "thin/$"}
    assert flags["thin/$"] == "Low depth: a median of 300 rna counts, against 2,000 in other cells"
    assert flags["dying"].startswith("High mitochondrial share")
    depth, mito = cf.pl.qc(adata, show=False)
    assert (depth.get_title(), mito.get_title()) == ("1 flagged", "1 flagged")
    assert [label.get_fontweight() == "bold" for label in depth.get_yticklabels()] == [False, False, True, True]


def test_healthy_clusters_are_not_flagged(counts, tmp_path):
    cf.pp.qc(counts)
    cf.tl.flag_clusters(counts, "cell_type", key_added="flags")
    assert saved_and_read(counts, tmp_path).uns["qc"]["flags"].empty


@given(st.lists(st.tuples(st.integers(-1, 2), st.floats(0, 9) | st.just(np.nan)), min_size=1))
def test_medians_equal_pandas(pairs):
    codes, values = map(np.array, zip(*pairs, strict=True))
    expected = [
        [pd.Series(values[m]).dropna().median() for m in (codes == g, (codes != g) & (codes >= 0))] for g in range(3)
    ]
    np.testing.assert_allclose(medians(values, codes, 3), expected)
