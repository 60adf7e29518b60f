"""The promises to users of the release: what they stored opens whole, and what they wrote still runs."""

import json
from collections.abc import Mapping

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from helpers import saved_and_read
from released import make
from scipy import sparse

import cellfathom as cf

INTERFACE = json.loads((make.FOLDER / "interface.json").read_text())
MAY_BE_REFITTED = "denoise"
PLOTS = {
    "axes": {},
    "contiguity": {},
    "contrast": {},
    "contrast_graph": {"group": "0"},
    "contrast_heatmap": {},
    "correspondence": {},
    "directions": {},
    "drill_down": {"key": "nested"},
    "elastic_map": {"key": "zoom"},
    "humap": {},
    "levels": {"key": "other_map"},
    "potential": {},
    "qc": {},
    "representatives": {},
    "shapley_importance": {},
    "som": {},
    "spectral_entropy": {},
    "topic_forest": {},
    "weights": {"key": "other"},
}


@pytest.fixture
def stored():
    return cf.read(make.FOLDER / "format_1.h5mu")


def elements(path):
    """Every slot of a file, read by anndata alone."""
    with h5py.File(path) as file:
        parts = {"": file} | dict(file.get("mod", {}).items())
        slots = ("X", "obs", "var", "obsm", "varm", "obsp", "uns")
        return {
            (name, slot): anndata.io.read_elem(group[slot])
            for name, group in parts.items()
            for slot in slots
            if slot in group
        }


def assert_holds(new, old, where):
    """All that `old` has is in `new`, which may have more."""
    if isinstance(old, Mapping | pd.DataFrame):
        for key in old:
            if key != "format_version" and not key.startswith(MAY_BE_REFITTED):
                assert key in new, (where, key)
                assert_holds(new[key], old[key], (*where, key))
    elif sparse.issparse(old):
        assert (new != old).nnz == 0, where
    elif isinstance(old, pd.Series):
        assert new.astype(object).reset_index(drop=True).equals(old.astype(object).reset_index(drop=True)), where
    else:
        np.testing.assert_array_equal(new, old, err_msg=str(where))


def assert_same_answers(data):
    found = make.answers(data)
    with h5py.File(make.FOLDER / "answers.h5") as file:
        expected = {name: make.plain(anndata.io.read_elem(file[name])) for name in file}
    denoised = expected.pop("denoised")
    assert found["denoised"].corrwith(denoised).min() > 0.9
    for name, table in expected.items():
        pd.testing.assert_frame_equal(found[name][table.columns], table, check_column_type=False, obj=name)


@pytest.mark.parametrize("name", ["format_1.h5mu", "format_1_query.h5ad"])
def test_a_released_file_opens_whole(name):
    data = cf.read(make.FOLDER / name)
    for (mod, slot), old in elements(make.FOLDER / name).items():
        assert_holds(getattr(data[mod] if mod else data, slot), old, (mod, slot))


def test_a_released_result_answers_as_it_did(stored):
    assert_same_answers(stored)


def test_it_answers_the_same_after_it_is_used_and_saved_again(stored, tmp_path):
    make.answers(stored)
    assert_same_answers(saved_and_read(stored, tmp_path))


@pytest.mark.parametrize("plot", PLOTS)
def test_a_released_result_is_plotted(stored, plot):
    assert getattr(cf.pl, plot)(stored, return_fig=True, **PLOTS[plot]).axes


def test_a_released_reference_maps_new_cells(stored):
    mapped = cf.read(make.FOLDER / "format_1_query.h5ad")
    query = anndata.AnnData(mapped.X, var=mapped.var, obs=mapped.obs[[]])
    cf.tl.map_query(query, stored, labels="lineage")
    cf.tl.elastic_project(query, stored)
    assert (query.obs["lineage_predicted"].astype(str) == mapped.obs["lineage_predicted"].astype(str)).mean() > 0.9


def test_later_steps_run_on_a_released_result(stored, tmp_path):
    cf.tl.drill_down(stored, ["L3", "L4"], groupby="lineage", key_added="new")
    cf.tl.cluster(stored, neighbors_key="other")
    cf.write_report(stored, tmp_path / "report.html")
    assert stored.obs["new_cluster"].notna().equals(stored.obs["lineage"].isin(["L3", "L4"]))
    assert "stale" not in (tmp_path / "report.html").read_text().split('id="cf:manifest"')[1].split("</script>")[0]


@pytest.mark.parametrize("name", INTERFACE["functions"])
def test_every_released_function_takes_its_arguments(name):
    old, new = INTERFACE["functions"][name], make.interface()["functions"][name]
    assert new["positional"][: len(old["positional"])] == old["positional"]
    assert set(old["keyword"]) <= {*new["positional"], *new["keyword"]}
    assert set(new["required"]) <= set(old["required"])


def test_every_released_command_takes_its_options():
    now = make.interface()["commands"]
    for command, options in INTERFACE["commands"].items():
        assert set(options) <= set(now[command])
