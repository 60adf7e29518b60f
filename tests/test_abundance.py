import itertools

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from helpers import saved_and_read

import cellfathom as cf
from cellfathom.store import StaleError

FDR = np.log10(0.05)
SHARES = np.array([0.45, 0.2, 0.12, 0.08, 0.06, 0.04, 0.03, 0.02])


def census(changes=(), *, n_donors=4, paired=False, spread=0.2, conditions=("control", "treated"), seed=0):
    """Only labels. `changes` maps types to their fold changes in the last condition. Samples differ tenfold in size."""
    rng = np.random.default_rng(seed)
    donors = rng.lognormal(0, 0.7 * paired, (n_donors, len(SHARES)))
    tables = []
    for condition, donor in itertools.product(conditions, range(n_donors)):
        shares = SHARES * donors[donor] * rng.lognormal(0, spread, len(SHARES))
        for number, fold in dict(changes).items():
            shares[number] *= fold if condition == conditions[-1] else 1
        types = rng.choice(len(SHARES), int(300 * 10 ** rng.random()), p=shares / shares.sum())
        name = f"d{donor}" if paired else f"{condition}{donor}"
        tables.append(
            pd.DataFrame({"type": types.astype(str), "condition": condition, "donor": name, "day": donor % 2})
        )
    return AnnData(obs=pd.concat(tables, ignore_index=True).astype("category").rename(index=str))


def abundance(adata, groupby="type", **options):
    cf.tl.abundance(adata, groupby, **{"condition_key": "condition", "sample_key": "donor", **options})
    return cf.get.abundance(adata)


def changed(table):
    return table.loc[table["log10_q"] < FDR, "group"].tolist()


@pytest.mark.parametrize("design", [{"n_donors": 3}, {"paired": True}, {"spread": 0.6}, {"spread": 0}], ids=str)
def test_without_a_change_it_is_calibrated(design):
    tables = [abundance(census(seed=seed, **design)) for seed in range(40)]
    assert (pd.concat(tables)["log10_p"] < FDR).mean() < 0.08
    assert np.mean([bool(changed(table)) for table in tables]) <= 0.125


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("changes", [{0: 0.2}, {0: 5}, {3: 0.2}, {0: 0.2, 1: 0.2}], ids=str)
def test_a_change_is_found_alone_and_at_its_size(changes, paired):
    tables = [abundance(census(changes, paired=paired, n_donors=6, seed=seed)) for seed in range(12)]
    found, planted = [set(changed(table)) for table in tables], set(map(str, changes))
    assert all(planted <= types for types in found)
    assert sum(len(types - planted) for types in found) <= 3  # of 72 or more
    expected = [np.log2(changes.get(number, 1)) for number in range(len(SHARES))]
    np.testing.assert_allclose(np.mean([table["log2_fold_change"] for table in tables], axis=0), expected, atol=0.3)
    assert not any(table["is_baseline"][list(changes)].any() for table in tables)


def test_a_type_that_vanishes_is_found():
    table = abundance(census({4: 0})).nsmallest(1, "log10_p")
    assert changed(table) == ["4"]
    assert -np.inf < table["log2_fold_change"].item() < -4


def test_pairs_find_what_differences_between_donors_hide():
    adata = census({1: 0.55}, paired=True, spread=0.05)
    table = abundance(adata)
    assert (changed(table), table["design"][0]) == (["1"], "4 pairs")
    adata.obs["library"] = adata.obs["donor"].astype(str) + adata.obs["condition"].astype(str)
    assert changed(abundance(adata, sample_key="library")) == []
    assert changed(abundance(adata, sample_key="library", covariates="donor")) == ["1"]


def test_each_condition_is_set_against_the_reference():
    adata = census({2: 4}, conditions=("wild", "low", "high"))
    table = abundance(adata, reference="wild")
    assert table.loc[table["log10_q"] < -2, ["group", "condition"]].to_numpy().tolist() == [["2", "high"]]
    assert set(table["reference"]) == {"wild"}
    shares = 100 * pd.crosstab(adata.obs["donor"], adata.obs["type"], normalize="index")
    np.testing.assert_allclose(table.query("condition == 'low'")["pct_in"], shares.filter(like="low", axis=0).mean())
    dots, *fold_changes = cf.pl.abundance(adata, show=False)
    assert [len(one.texts) for one in fold_changes] == [len(changed(rows)) for _, rows in table.groupby("condition")]
    np.testing.assert_allclose(
        np.sort(dots.collections[0].get_offsets()[:, 0].compressed()),
        np.sort(shares.filter(like="wild", axis=0).to_numpy().ravel()),
    )


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_it_survives_saving_and_renaming_and_goes_stale(tmp_path, suffix):
    adata = census({0: 0.2})
    before = abundance(adata)
    adata = saved_and_read(adata, tmp_path, suffix)[::-1].copy()
    pd.testing.assert_frame_equal(cf.get.abundance(adata), before)
    adata.obs["type"] = adata.obs["type"].cat.rename_categories({"0": "T"})
    assert cf.get.abundance(adata).nsmallest(1, "log10_p")["group"].item() == "T"
    with pytest.raises(StaleError, match=r"cf\.tl\.abundance"):
        cf.get.abundance(adata[5:].copy())
    adata.obs["condition"] = np.roll(adata.obs["condition"], 9)
    with pytest.raises(StaleError, match="condition"):
        cf.pl.abundance(adata)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_key": "condition"}, "no replicates"),
        ({"reference": "ctrl"}, "the conditions are"),
        ({"covariates": "site"}, "cannot be told from"),
        ({"condition_key": "constant"}, "holds only"),
        ({"groupby": "constant"}, "two or more cell types"),
        ({"sample_key": "patient"}, "not a column"),
    ],
)
def test_bad_designs_are_refused(options, message):
    adata = census()
    adata.obs = adata.obs.assign(site=adata.obs["condition"], constant="x")
    with pytest.raises((ValueError, KeyError), match=message):
        abundance(adata, **options)
    assert not adata.uns


def test_in_kang_a_planted_fall_is_found_alone_and_random_splits_find_little(real_data):
    kang = AnnData(obs=cf.read(real_data("studies/kang_ifnb_2800.h5ad")).obs)
    is_lost = (kang.obs["condition"] == "stim") & (kang.obs["cell_type"] == "CD14 Mono") & (np.arange(2_800) % 4 > 0)
    assert changed(abundance(kang[~is_lost].copy(), "cell_type")) == ["CD14 Mono"]
    control = kang[kang.obs["condition"] == "ctrl"].copy()
    first, *others = control.obs["donor"].unique()
    n_splits_with_a_type = 0
    for companions in itertools.combinations(others, 3):
        control.obs["condition"] = control.obs["donor"].isin([first, *companions])
        n_splits_with_a_type += bool(changed(abundance(control, "cell_type")))
    assert n_splits_with_a_type <= 35 / 5
