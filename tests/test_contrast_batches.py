"""Markers that allow for batches."""

import base64

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from helpers import joined
from scipy import sparse

import cellfathom as cf
from cellfathom.core.counts import summary
from cellfathom.explorer.session import Session
from cellfathom.store import StaleError

N_MARKED = 10
SIZES = {("a", "x"): 270, ("a", "y"): 30, ("b", "x"): 60, ("b", "y"): 340, ("c", "x"): 100, ("c", "y"): 100}


def batches(sizes=SIZES, scale="counts", n_features=600, rate=0.4):
    """The first ten features mark group a, and the next ten batch x, which is also twice as deep."""
    rng = np.random.default_rng(0)
    obs = pd.DataFrame(np.repeat(list(sizes), list(sizes.values()), axis=0), columns=["group", "batch"])
    rates = np.tile(rate * rng.lognormal(0, 0.5, n_features), (len(obs), 1))
    rates[obs["group"] == "a", :N_MARKED] *= 4
    rates[obs["batch"] == "x", N_MARKED : 2 * N_MARKED] *= 6
    depths = rng.lognormal(0, 0.3, len(obs)) * np.where(obs["batch"] == "x", 2, 1)
    counts = rng.poisson(rates * depths[:, None])
    values = {"counts": counts, "binary": counts > 0, "log": np.log1p(counts / depths[:, None])}[scale]
    names = [f"chr1:{i}00-{i}50" if scale == "binary" else f"feature{i}" for i in range(n_features)]
    return AnnData(
        sparse.csr_matrix(values, dtype=np.float32), obs=obs.rename(index=str), var=pd.DataFrame(index=names)
    )


def markers(data, **options):
    cf.tl.contrast(data, "group", **options)
    table = cf.get.contrast(data, "a").set_index("feature")
    return table.loc[cf.store.modalities(data)[0].adata.var_names]


@pytest.mark.parametrize("reference", ["rest", "b", "closest"])
@pytest.mark.parametrize("scale", ["counts", "log", "binary"])
def test_a_group_that_is_rich_in_a_batch_does_not_get_its_genes(scale, reference):
    adata = batches(scale=scale, rate=0.1 if scale == "binary" else 0.4)
    assert (markers(adata, reference=reference)["specificity"][N_MARKED : 2 * N_MARKED] > 0).sum() >= 5
    table = markers(adata, reference=reference, batch_key="batch")
    assert (table["specificity"][:N_MARKED] > 0).all()
    assert (table["specificity"][N_MARKED:] > 0).sum() <= 2
    assert (table["t"][2 * N_MARKED :] > 1.96).mean() < 0.045
    assert (table["t"] * table["log2_fold_change"] >= 0).all()


def test_the_fold_change_is_mantel_and_haenszels():
    adata = batches(rate=3)
    sums = adata.to_df().groupby([adata.obs["group"] == "a", adata.obs["batch"]]).sum()
    ours, theirs = sums.loc[True].to_numpy(), sums.loc[False].to_numpy()
    share = ours.sum(axis=1) / (ours + theirs).sum(axis=1)
    expected = np.log2(((1 - share) @ ours) / (share @ theirs))
    np.testing.assert_allclose(markers(adata, batch_key="batch")["log2_fold_change"], expected, atol=0.02)


@pytest.mark.parametrize("scale", ["counts", "log", "binary"])
@pytest.mark.parametrize("in_dask", [False, True])
def test_sums_that_are_larger_than_a_block_give_the_same(monkeypatch, scale, in_dask):
    adata = batches(scale=scale)
    expected = markers(adata, batch_key="batch")
    monkeypatch.setattr(summary, "BLOCK_ENTRIES", 100)
    monkeypatch.setattr(summary, "_ROWS_AT_ONCE", 250)
    if in_dask:
        adata.X = pytest.importorskip("dask.array").from_array(adata.X.toarray(), chunks=(170, -1))
    pd.testing.assert_frame_equal(markers(adata, batch_key="batch"), expected)


def test_the_batch_is_inherited_unless_none_is_asked_for():
    adata = batches()
    plain, named = markers(adata), markers(adata, batch_key="batch")
    cf.pp.reduce(adata, batch_key="batch")
    pd.testing.assert_frame_equal(markers(adata, batch_key=[]), plain)
    pd.testing.assert_frame_equal(markers(adata), named)
    adata.obs["batch"] = np.roll(adata.obs["batch"], 40)
    with pytest.raises(StaleError, match="batch"):
        cf.get.contrast(adata)
    del adata.obs["batch"]
    with pytest.warns(UserWarning, match="which is gone"):
        pd.testing.assert_frame_equal(markers(adata), plain)


def test_a_sorted_sample_keeps_its_markers_and_the_call_says_why():
    adata = batches({("a", "z"): 300, ("b", "z"): 4, ("b", "x"): 99, ("b", "y"): 99, ("c", "x"): 99, ("c", "y"): 99})
    plain = markers(adata)
    with pytest.warns(UserWarning, match=r"Skipped.*'batch' coincides.*\['a'\]"):
        cf.tl.contrast(adata, "group", batch_key="batch")
    cf.pp.reduce(adata, batch_key="batch")
    with pytest.warns(UserWarning, match=r"'batch' coincides with \['a'\]"):
        np.testing.assert_allclose(markers(adata)["t"], plain["t"], atol=1e-4)
    assert adata.uns["contrast"]["design"].tolist() == ["cells", "cells within batch", "cells within batch"]


def test_of_several_columns_only_the_one_that_coincides_is_left_out():
    adata = batches()
    named = markers(adata, batch_key="batch")
    adata.obs["well"] = adata.obs["group"]
    cf.pp.reduce(adata, batch_key=["well", "batch"])
    with pytest.warns(UserWarning, match="'well' coincides"):
        np.testing.assert_allclose(markers(adata)["t"], named["t"], atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"sample_key": "donor"}], ids=str)
def test_a_batch_has_no_say_on_an_antibody_that_it_lacks(options):
    adata = batches({("a", "x"): 200, ("a", "y"): 30, ("b", "x"): 100, ("b", "y"): 300}, n_features=60, rate=20)
    counts = adata.X.toarray()
    counts[np.ix_(adata.obs["batch"] == "y", [0, 59])] = 0
    adata.X = counts
    adata.obs["donor"] = adata.obs["batch"] + adata.obs["group"] + (np.arange(adata.n_obs) % 3).astype(str)
    table = markers(joined(prot=adata), batch_key="batch", **options)
    assert table["log2_fold_change"].iloc[0] == pytest.approx(2, abs=0.3)
    assert table["log10_q"].iloc[0] < -2
    assert abs(table["log2_fold_change"].iloc[59]) < 0.3


@pytest.mark.parametrize("options", [{}, {"sample_key": "donor"}], ids=str)
def test_an_antibody_that_one_side_never_had_is_not_tested(options):
    adata = batches({("a", "x"): 150, ("b", "y"): 150}, n_features=60, rate=20)
    counts = adata.X.toarray()
    counts[150:, 59] = 0
    adata.X = counts
    adata.obs["donor"] = np.arange(300) // 50
    mdata = joined(prot=adata)
    cf.pp.reduce(mdata, batch_key="batch")
    with pytest.warns(UserWarning, match="coincides"):
        table = markers(mdata, **options)
    assert table["log10_q"].iloc[59] > -0.01
    assert table["log10_q"].iloc[0] < -2


def test_the_explorers_live_contrast_allows_for_the_batch():
    adata = batches()
    cf.run(adata, batch_key="batch")
    session = Session(adata, None, "annotation", None, None)
    is_ours = (adata.obs["group"] == "a").to_numpy()[session.catalogue.rows]
    session.contrast(*(base64.b64encode(np.packbits(side)).decode() for side in (is_ours, ~is_ours)))
    live = session.last_contrast.query("group == 'first'").set_index("feature").loc[adata.var_names]
    np.testing.assert_allclose(live["t"], markers(adata)["t"], atol=1e-3)
    assert (live["specificity"][N_MARKED : 2 * N_MARKED] == 0).all()
