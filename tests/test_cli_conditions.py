import pandas as pd
import pytest
from test_cli import refusal, succeeds

import cellfathom as cf
from cellfathom.cli import conditions
from cellfathom.cli.options import Job

OPTIONS = ("--condition", "condition", "--sample", "donor")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    study = cf.datasets.simulate_study(4, n_cells=150)
    study.obs["site"] = "one"
    study.obs["partial"] = study.obs["condition"].where(study.obs["donor"] != "donor 1")
    cf.write(study, path := tmp_path_factory.mktemp("study") / "study.h5ad")
    return path


def test_a_run_writes_both_tables_and_a_later_one_removes_them(source, tmp_path):
    output = succeeds(source, "-o", tmp_path, *OPTIONS, "--batch-key", "donor", "--batch-key", "condition")
    assert "The batch 'condition' coincides" in output
    assert all((tmp_path / name).stat().st_size > 100 for name in conditions.NAMES)
    result = cf.read(tmp_path / "result.h5ad")
    type_of = result.obs.groupby("integrated_cluster", observed=True)["cell_type"].agg(lambda types: types.mode()[0])
    abundance = pd.read_csv(tmp_path / "abundance.csv", dtype={"group": str}).query("log10_q < -2")
    assert set(abundance["group"].map(type_of)) == {"type 1"}
    assert (abundance["log2_fold_change"] < 0).all()
    found = pd.read_csv(tmp_path / "conditions.csv").query("log10_q < -2")
    assert len(found) > 50
    assert found["feature"].str.match("response|private").mean() > 0.95
    assert set(found["group"] + " over " + found["reference"]) == {"treated over control"}
    assert "within" not in cf.get.contrast(result)

    succeeds(source, "-o", tmp_path, "--overwrite", *OPTIONS, "--cell-types", "cell_type", "--control", "treated")
    abundance = pd.read_csv(tmp_path / "abundance.csv").query("log10_q < -2 and log2_fold_change > 0")
    assert abundance["group"].tolist() == ["type 1"]
    assert set(pd.read_csv(tmp_path / "conditions.csv")["within"]) == set(result.obs["cell_type"])

    succeeds(source, "-o", tmp_path, "--overwrite")
    assert not any((tmp_path / name).exists() for name in conditions.NAMES)


def test_without_a_batch_a_run_takes_what_tells_the_conditions_apart(source):
    paired = cf.read(source)
    is_first = paired.obs["donor"].isin(["donor 1", "donor 2"])
    unpaired = paired[is_first == (paired.obs["condition"] == "treated")]
    for study, expected in ((paired, ["donor", "condition"]), (unpaired, ["donor"])):
        conditions.check_columns(study, job := Job(source.parent, condition="condition", sample="donor"))
        assert (job.batch_key, job.control) == (expected, "control")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (OPTIONS[:2], "--condition needs --sample"),
        (OPTIONS[2:], "need --condition"),
        (("--condition", "treatment", "--sample", "donor"), "--condition is 'treatment', which is not a column"),
        (("--condition", "condition", "--sample", "mouse"), "--sample is 'mouse', which is not a column"),
        (("--condition", "site", "--sample", "donor"), "holds only ['one']"),
        (("--condition", "condition", "--sample", "site"), "no replicates"),
        (("--condition", "partial", "--sample", "donor"), "so they have no batch"),
        ((*OPTIONS, "--cell-types", "site"), "two or more cell types"),
        ((*OPTIONS, "--control", "ctrl"), "the conditions are ['control', 'treated']"),
    ],
)
def test_bad_columns_are_refused_before_any_work(source, tmp_path, monkeypatch, options, message):
    monkeypatch.setattr("cellfathom.cli.job.pp", None)
    assert message in refusal(source, "-o", tmp_path, *options)
    assert not list(tmp_path.iterdir())


def test_a_users_table_is_never_replaced(source, tmp_path):
    (tmp_path / "conditions.csv").write_text("mine")
    assert "was not written by a run" in refusal(source, "-o", tmp_path, "--overwrite", *OPTIONS)
    assert (tmp_path / "conditions.csv").read_text() == "mine"
