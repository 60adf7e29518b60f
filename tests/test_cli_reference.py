import pandas as pd
import pytest
from test_cli import refusal, succeeds

import cellfathom as cf
from cellfathom.cli import outputs


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    whole = cf.datasets.simulate(1_000, n_genes=400, n_peaks=400, n_batches=2)
    is_new = (whole.obs["batch"] == "b1").to_numpy()
    query = whole["rna"][is_new, 20:].copy()
    query.var_names = query.var_names.str.upper()
    cf.write(query, folder / "query.h5ad")
    cf.write(cf.run(whole[~is_new], copy=True), folder / "atlas.h5mu")
    return folder / "query.h5ad", folder / "atlas.h5mu", whole.obs


def test_a_run_is_labelled_from_a_saved_result(files, tmp_path, monkeypatch):
    query, atlas, truth = files
    monkeypatch.setattr(outputs, "FIGURES", {})
    said = succeeds(query, "--reference", atlas, "-o", tmp_path)
    assert "20 are missing, such as gene" in said
    labels = pd.read_csv(tmp_path / "labels.csv", index_col="barcode")
    assert {"cell_type_predicted", "cell_type_confidence", "integrated_cluster_predicted", "novelty"} <= set(labels)
    assert (labels["cell_type_predicted"].str[:2] == truth["lineage"][labels.index]).mean() > 0.9
    assert (tmp_path / "labels.png").exists()
    result = cf.read(tmp_path / "result.h5ad")
    assert result.uns["humap"]["made_by"] == "tl.humap"
    assert result.obs["reference_cell_type_predicted"].tolist() == labels["cell_type_predicted"].tolist()

    succeeds(query, "-o", tmp_path, "--overwrite")
    assert not (tmp_path / "labels.csv").exists()


def test_a_bad_reference_is_refused_before_the_run(files, tmp_path):
    query, atlas, _ = files
    out = tmp_path / "out"
    assert "does not exist" in refusal(query, "--reference", tmp_path / "none.h5mu", "-o", out)
    assert "holds no analysis" in refusal(query, "--reference", query, "-o", out)
    assert "--reference-labels is 'sort'" in refusal(
        query, "--reference", atlas, "--reference-labels", "sort", "-o", out
    )
    assert "with --reference" in refusal(query, "--reference-labels", "lineage", "-o", out)
    assert not out.exists()
