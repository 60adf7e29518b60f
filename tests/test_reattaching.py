"""The result of a streamed run gets its counts back from the run's input."""

import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from typer.testing import CliRunner

import cellfathom as cf
from cellfathom.cli import app, outputs
from cellfathom.io import reattaching
from cellfathom.store import on_disk


def original():
    return cf.datasets.simulate(300, n_genes=200, n_peaks=300)


def stream(data, source, *options):
    cf.write(data, source)
    arguments = ["run", str(source), "-o", str(source.parent / "out"), "--stream", "--min-counts", "100", *options]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(outputs, "FIGURES", {})
        done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return next((source.parent / "out").glob("result.*"))


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    return stream(original(), tmp_path_factory.mktemp("run") / "project" / "in.h5mu").parents[1]


@pytest.fixture
def project(first_run, tmp_path):
    """The input and the result, moved together to another folder."""
    copied = shutil.copytree(first_run, tmp_path / "project")
    hidden = first_run.rename(first_run.with_name("hidden"))
    yield copied
    hidden.rename(first_run)


def assert_has_counts(result):
    for name, adata in original().mod.items():
        counts = result[name].X
        assert not sparse.issparse(counts)
        counts = counts.compute() if hasattr(counts, "dask") else counts[:]
        assert (counts != adata[result[name].obs_names].X).nnz == 0


def test_an_untouched_input_is_attached_unread(first_run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(on_disk.OnDisk, "_read", None)
        result = cf.read(first_run / "out/result.h5mu")
    assert result.n_obs < 300
    assert_has_counts(result)


def test_calls_that_need_counts_answer_as_in_memory(project):
    result = cf.read(project / "out/result.h5mu")
    held = cf.run(cf.pp.qc(original(), min_counts=100, copy=True), copy=True)
    for data in (result, held):
        cf.tl.drill_down(data, data.obs["time"] > 0.5)
        cf.tl.contrast(data, "lineage", key_added="lineages")
        cf.write_report(data, project / "report.html", features=["gene3"])
        cf.explore(data)
    np.testing.assert_array_equal(result.obsm["drill"], held.obsm["drill"])
    pd.testing.assert_frame_equal(*(cf.get.contrast(data, key="lineages") for data in (result, held)))


@pytest.mark.parametrize("backed", [False, True, "dask"])
def test_counts_are_found_by_barcode_and_feature(project, backed):
    data, rng = original(), np.random.default_rng(0)
    for name, adata in data.mod.items():
        data.mod[name] = adata[rng.permutation(300), rng.permutation(adata.n_vars)].copy()
    data.update()
    cf.write(data, project / "shuffled.zarr")
    result = cf.read(project / "out/result.h5mu", backed=backed, counts=project / "shuffled.zarr")
    assert_has_counts(result)
    with pytest.raises(ValueError, match="would destroy them"):
        result.write_zarr(project / "shuffled.zarr")
    cf.write(result, project / "out/result.h5mu")
    shutil.rmtree(project / "shuffled.zarr")
    (project / "in.h5mu").unlink()
    assert_has_counts(cf.read(project / "out/result.h5mu", backed=True))


def swap_two_counts(source):
    """Every total and every number of detected features stays as it is."""
    data = original()
    values = data["atac"].X.data[: data["atac"].X.indptr[1]]
    places = [values.argmax(), values.argmin()]
    values[places] = values[places[::-1]]
    cf.write(data, source)


CHANGES = {
    "moved or deleted": lambda source: source.unlink(),
    "cannot be read": lambda source: source.write_bytes(source.read_bytes()[:5_000]),
    "1 cells of 'atac' are missing or have other counts": swap_two_counts,
    "cells of 'rna' are missing": lambda source: cf.write(original()[:100], source),
    "190 features of 'rna' are missing": lambda source: cf.write(original()[:, [*range(10), 250]], source),
}


@pytest.mark.parametrize("cause", CHANGES)
def test_without_its_input_a_result_opens_and_says_why(project, cause):
    CHANGES[cause](project / "in.h5mu")
    result = cf.read(project / "out/result.h5mu")
    assert len(cf.get.contrast(result))
    cf.pl.humap(result, return_fig=True)
    cf.explore(result)
    cf.write_report(result, project / "report.html")
    page = (project / "report.html").read_text(encoding="utf-8")
    assert "input has moved or changed" in page
    assert "in.h5mu" not in page
    for call in (
        lambda: cf.tl.drill_down(result, "0"),
        lambda: cf.tl.contrast(result, "lineage"),
        lambda: cf.pl.humap(result, color="gene3", return_fig=True),
    ):
        with pytest.raises(ValueError, match=rf"in\.h5mu .*{cause}.*counts="):
            call()
    with pytest.raises(ValueError, match=cause):
        cf.read(project / "out/result.h5mu", counts=project / "in.h5mu")
    cf.write(result[::-2], project / "fewer.zarr")
    cf.write(original(), project / "found.h5mu")
    assert_has_counts(cf.read(project / "fewer.zarr", counts=project / "found.h5mu"))


def test_a_store_that_is_edited_in_place_gets_another_stamp(tmp_path):
    cf.write(original(), tmp_path / "in.zarr")
    before = reattaching._stamp(tmp_path / "in.zarr")
    chunk = next((tmp_path / "in.zarr/mod/rna/X/data").rglob("0"))
    chunk.write_bytes(chunk.read_bytes()[::-1])
    assert reattaching._stamp(tmp_path / "in.zarr") != before


@pytest.mark.filterwarnings("ignore:.*not unique")
def test_a_layer_of_an_anndata_whose_barcodes_repeat(tmp_path):
    adata = original()["rna"]
    adata.layers["counts"], adata.X = adata.X, adata.X.log1p()
    adata.obs["row"] = np.arange(300)
    adata.obs_names = [f"cell{i % 7}" for i in range(300)]
    result = cf.read(stream(adata, tmp_path / "in.h5ad", "--layer", "counts"))
    assert result.n_obs < 300
    assert (result.layers["counts"][:] != adata.layers["counts"][result.obs["row"].to_numpy()]).nnz == 0
    cf.tl.drill_down(result, result.obs["row"] < 150)


def test_counts_is_refused_for_a_file_that_has_its_own(project):
    with pytest.raises(ValueError, match="without `counts`"):
        cf.read(project / "in.h5mu", counts=project / "in.h5mu")
