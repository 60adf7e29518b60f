"""Clusters' make-up by sample, the mixing of batches, and the flags that follow."""

import anndata
import numpy as np
import pandas as pd
import pytest
from helpers import joined
from hypothesis import given
from hypothesis import strategies as st

import cellfathom as cf
from cellfathom.core.qc.mixing import dominant_samples


@pytest.fixture(scope="module")
def study():
    return cf.datasets.simulate(900, n_genes=300, n_peaks=400, n_batches=3, rng=4)


def test_the_table_is_a_cross_tabulation_and_a_count_of_neighbours(study):
    data = cf.run(study, batch_key="batch", copy=True)
    table = cf.get.batches(data, "lineage")
    shares = pd.crosstab(data.obs["lineage"], data.obs["batch"], normalize="index")
    np.testing.assert_allclose(table.iloc[:-1, 2:], shares)

    batches, linked = data.obs["batch"].to_numpy(), data.obsp["integrated_connectivities"].toarray() > 0
    foreign = (linked & (batches[:, None] != batches)).sum(axis=1) / linked.sum(axis=1)
    by_chance = (batches[:, None] != batches).sum() / (data.n_obs * (data.n_obs - 1))
    assert table.loc["all cells", "mixing"] == pytest.approx(foreign.mean() / by_chance)
    assert table["mixing"].min() > 0.8 > cf.get.batches(cf.run(study, copy=True), batch_key="batch")["mixing"].iloc[-1]

    left, right = cf.pl.batches(data, "lineage", show=False)
    np.testing.assert_allclose([bar.get_width() for bar in right.patches], table["mixing"])
    np.testing.assert_allclose([bar.get_width() for bar in left.containers[1]], table["b1"])


def test_it_asks_for_batches(analysed):
    with pytest.raises(ValueError, match="`batch_key`"):
        cf.get.batches(analysed)


@given(st.integers(0, 10_000), st.integers(2, 96), st.integers(2, 30))
def test_samples_that_are_spread_at_random_raise_no_flag(seed, n_samples, n_groups):
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet(np.ones(n_samples))
    counts = np.array([rng.multinomial(size, shares) for size in rng.geometric(0.02, n_groups)])
    assert not len(dominant_samples(counts)[0])


def test_a_cluster_from_one_well_and_one_of_clumped_antibodies_are_flagged():
    rng, groups = np.random.default_rng(0), np.repeat(["T", "B", "well", "clump"], [400, 300, 20, 15])
    rates = np.full((len(groups), 20), 5.0)
    rates[groups != "B", :3], rates[groups == "B", 3:9] = 300, 300
    rates[groups == "clump"] += 60
    obs = pd.DataFrame(index=[f"cell{i}" for i in range(len(groups))])
    data = joined(
        rna=anndata.AnnData(rng.poisson(5, (len(groups), 100)).astype(np.float32), obs),
        prot=anndata.AnnData(rng.poisson(rates).astype(np.float32), obs, {"var_names": [f"CD{i}" for i in range(20)]}),
    )
    data.obs["group"], data.obs["donor"] = groups, rng.choice(["a", "b"], len(groups))
    data.obs["plate"] = np.where(groups == "well", 7, rng.integers(48, size=len(groups)))
    cf.pp.qc(data)
    cf.tl.flag_clusters(data, "group", batch_key=["donor", "plate"])
    flags = dict(data.uns["qc"]["group_flags"].to_numpy())
    assert set(flags) == {"well", "clump"}
    assert flags["well"].startswith("From one sample: 100% of its cells have plate 7")
    assert flags["clump"].startswith("Clumped antibodies")
