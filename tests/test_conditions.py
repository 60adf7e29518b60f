"""`tl.contrast` with `within` and `covariates`."""

import numpy as np
import pandas as pd
import pytest
from helpers import joined, saved_and_read

import cellfathom as cf
from cellfathom.store import StaleError

FDR = np.log10(0.05)
STATISTICS = ["t", "log10_p", "log10_q", "auc", "log2_fold_change", "pct_in", "pct_out"]


@pytest.fixture(scope="module")
def _study():
    return cf.datasets.simulate_study()


@pytest.fixture
def study(_study):
    return _study.copy()


def treated(data, **options):
    cf.tl.contrast(data, "condition", **{"reference": "control", "sample_key": "donor", **options})
    table = cf.get.contrast(data, "treated")
    return table.assign(role=table["feature"].str.split("_").str[0], is_found=table["log10_q"] < FDR)


def unpaired(study, treated_donors):
    is_treated = study.obs["donor"].str.split().str[-1].astype(int).isin(treated_donors)
    return study[is_treated == (study.obs["condition"] == "treated")].copy()


def test_each_type_gets_its_own_response(study):
    table = treated(study, within="cell_type")
    shares = table.pivot_table("is_found", "within", "role", observed=True)
    assert (shares["response"] > 0.6).all()
    assert shares.loc["type 0", "private"] > 0.9
    is_true = (table["role"] == "response") | ((table["role"] == "private") & (table["within"] == "type 0"))
    assert (~is_true)[table["is_found"]].mean() < 0.08
    assert table.loc[is_true, "log2_fold_change"].median() == pytest.approx(np.log2(3), abs=0.1)


@pytest.mark.parametrize("sample_key", ["donor", None])
@pytest.mark.parametrize("reference", ["control", "rest", "closest"])
def test_within_is_a_mask_for_each_label(study, sample_key, reference):
    options = {"sample_key": sample_key, "reference": reference}
    together = treated(study, within="cell_type", **options).query("within == 'type 2'").set_index("feature")
    alone = treated(study, mask_obs=study.obs["cell_type"] == "type 2", **options).set_index("feature")
    np.testing.assert_allclose(together.loc[alone.index, STATISTICS], alone[STATISTICS], rtol=1e-3, atol=2e-3)


def test_it_survives_saving_and_renaming_and_goes_stale(study, tmp_path):
    mdata = joined(rna=study)
    before = treated(mdata, within="cell_type")
    assert list(before.columns[:4]) == ["mod", "within", "group", "feature"]
    mdata = saved_and_read(mdata, tmp_path)
    obs = mdata["rna"].obs
    obs["cell_type"] = obs["cell_type"].cat.rename_categories({"type 0": "B/plasma"})
    after = cf.get.contrast(mdata, within="B/plasma")
    np.testing.assert_array_equal(after[STATISTICS], before.query("within == 'type 0'")[STATISTICS])
    with pytest.raises(KeyError, match="no test within 'type 0'"):
        cf.get.contrast(mdata, within="type 0")
    obs["cell_type"] = np.roll(obs["cell_type"], 1)
    with pytest.raises(StaleError, match="cell_type"):
        cf.get.contrast(mdata)


def test_it_keeps_the_markers_and_does_not_pass_for_them(study):
    cf.tl.contrast(study, "cell_type")
    treated(study, within="cell_type", reference="rest")
    cf.tl.contrast(study, "day")
    assert "contrast_of_cell_type" in study.uns
    assert "contrast_of_condition" not in study.uns


def test_a_type_without_replicates_is_skipped_by_name(study):
    study = study[(study.obs["cell_type"] != "type 5") | (study.obs["condition"] == "control")].copy()
    with pytest.warns(UserWarning, match=r"Skipped.*\['type 5: treated'\]"):
        assert treated(study, within="cell_type")["within"].nunique() == 5


def test_the_plots_show_one_label_or_all(study):
    treated(study, within="cell_type")
    for plot in (cf.pl.contrast, cf.pl.contrast_heatmap):
        rows = [label.get_text() for label in plot(study, show=False).get_yticklabels()]
        assert rows == [f"type {number}: treated" for number in range(6)]
        assert len(plot(study, within="type 3", show=False).get_yticklabels()) == 1
    for plot in (cf.pl.contrast_graph, cf.pl.histograms):
        with pytest.raises(ValueError, match="Choose one with `within`"):
            plot(study, "treated")
    graph = cf.pl.contrast_graph(study, "treated", within="type 0", show=False)
    assert any(text.get_text().startswith("private") for text in graph.texts)
    best = cf.get.contrast(study, within="type 3").iloc[0]
    panel = cf.pl.histograms(study, "treated", within="type 3", show=False)[0]
    assert panel.get_title() == best["feature"]
    assert panel.get_legend().get_texts()[0].get_text() == f"treated: in {best['pct_in']:.1f}%"


@pytest.mark.parametrize("as_number", [False, True])
def test_a_covariate_takes_its_genes_out_of_the_condition(as_number):
    study = unpaired(cf.datasets.simulate_study(12, n_cells=100), [2, 4, 6, 8, 10, 1, 3])
    if as_number:
        study.obs["day"] = 2000.0 + study.obs["day"].cat.codes
    options = {"mask_obs": study.obs["cell_type"] == "type 0"}
    plain = treated(study, **options).groupby("role")["log2_fold_change"].median()
    adjusted = treated(study, covariates="day", **options).groupby("role")["log2_fold_change"].median()
    assert study.uns["contrast"]["design"].tolist() == ["7 against 5, adjusted for day"]
    assert plain["day"] > 0.6
    assert abs(adjusted["day"]) < 0.15
    assert adjusted["response"] == pytest.approx(np.log2(3), abs=0.2)


def test_donors_as_a_covariate_of_libraries_are_pairs(study):
    study.obs["library"] = study.obs["donor"].astype(str) + study.obs["condition"].astype(str)
    paired = treated(study).set_index("feature")
    adjusted = treated(study, sample_key="library", covariates=["donor", "day"]).set_index("feature")
    np.testing.assert_allclose(adjusted.loc[paired.index, "t"], paired["t"], atol=0.03, rtol=0.01)


def test_a_changed_number_makes_it_stale(study):
    mdata = joined(rna=unpaired(study, [1, 2, 3]))
    mdata.obs["age"] = mdata["rna"].obs["donor"].cat.codes.map(dict(enumerate([30.5, 60, 45, 50, 28, 41])))
    treated(mdata, covariates="age")
    assert len(cf.get.contrast(mdata[::-1].copy()))
    mdata.obs["age"] = mdata.obs["age"].replace(60, 61)
    with pytest.raises(StaleError, match=r"obs\['age'\]"):
        cf.get.contrast(mdata)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": "day"}, "'day' cannot be told from"),
        ({"covariates": "donor"}, "'donor' cannot be told from"),
        ({"covariates": "dose"}, "'dose' cannot be told from"),
        ({"batch_key": "day"}, "'day' cannot be told from"),
        ({"batch_key": "day", "sample_key": None}, "'day' cannot be told from"),
        ({"covariates": "cell_type"}, "varies among the cells of sample 'donor"),
        ({"covariates": "age"}, "missing for .* cells, as in sample 'donor 3'"),
        ({"covariates": "day", "sample_key": None}, "need `sample_key`"),
        ({"within": "condition"}, "other than `groupby`"),
    ],
)
def test_what_cannot_be_adjusted_for_is_refused(study, options, message):
    study = unpaired(study, [2, 4, 6])
    study.obs["dose"] = 10 * study.obs["condition"].cat.codes + 0.1 * study.obs["donor"].cat.codes
    study.obs["age"] = np.where(study.obs["donor"] == "donor 3", np.nan, 40)
    with pytest.raises(ValueError, match=message):
        treated(study, **options)
    assert "contrast" not in study.uns


@pytest.mark.parametrize(
    ("batch", "message"), [("condition", "the groups that are compared"), ("donor", "the samples")]
)
def test_an_inherited_batch_that_coincides_is_left_out_aloud(study, batch, message):
    plain = treated(study, within="cell_type")
    study.obs["batch"] = study.obs[batch]
    cf.pp.reduce(study, batch_key="batch")
    with pytest.warns(UserWarning, match=f"'batch' coincides with {message}.*left out"):
        pd.testing.assert_frame_equal(treated(study, within="cell_type"), plain)


def test_an_inherited_batch_that_does_not_is_adjusted_for(study):
    study = unpaired(study, [1, 2, 4])
    cf.pp.reduce(study, batch_key="day")
    table = treated(study, mask_obs=study.obs["cell_type"] == "type 0")
    assert study.uns["contrast"]["design"].tolist() == ["3 against 3, adjusted for day"]
    assert abs(table.query("role == 'day'")["log2_fold_change"].median()) < 0.2


def test_interferons_genes_lead_in_each_large_type(real_data):
    kang = cf.read(real_data("studies/kang_ifnb_2800.h5ad"))
    sets = [line.split("\t") for line in real_data("reference/hallmark_v7.0.gmt").read_text().splitlines()]
    interferon = {gene for fields in sets if "INTERFERON" in fields[0] for gene in fields[2:]}
    sizes = kang.obs["cell_type"].value_counts()
    is_large = kang.obs["cell_type"].isin(sizes.index[sizes > 100])
    cf.tl.contrast(kang, "condition", reference="ctrl", within="cell_type", sample_key="donor", mask_obs=is_large)
    first = cf.get.contrast(kang, n_features=10)
    assert (first["feature"].isin(interferon).groupby(first["within"], observed=True).mean() >= 0.7).all()
    assert (first["log10_q"] < FDR).all()
