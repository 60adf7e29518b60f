"""The report says only what holds of the map that it shows, and gives away only what it should."""

import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from browsing import Report
from released.make import FOLDER

import cellfathom as cf

CLUSTER = "integrated_cluster"


@pytest.fixture
def manifest(tmp_path):
    def write(data, **options):
        cf.write_report(data, tmp_path / "report.html", **options)
        return Report(tmp_path / "report.html").manifest

    return write


def groups(manifest, column):
    return {group["label"]: group for one in manifest["groupings"] if one["name"] == column for group in one["groups"]}


def summary(manifest):
    return {name: text for section in manifest["summary"] for name, text in section["rows"]}


def test_the_summary_does_not_describe_axes_that_the_map_was_not_made_from(analysed, manifest):
    analysed.obs["site"] = np.arange(analysed.n_obs) % 2
    cf.pp.reduce(analysed, batch_key="site")
    stale = manifest(analysed)
    assert "Corrected for" not in summary(stale)
    assert any("'humap' is stale" in note for note in stale["notes"])
    assert any(f"{CLUSTER!r} is stale" in note for note in stale["notes"])
    cf.run(analysed, batch_key="site")
    fresh = manifest(analysed)
    assert (summary(fresh)["Corrected for"], fresh["notes"]) == ("site", [])


@pytest.mark.parametrize("edit", ["leiden", "rename"])
def test_flags_follow_cells(analysed, manifest, edit):
    cf.pp.qc(analysed)
    dying = analysed.obs["lineage"] == "L2"
    analysed.obs["qc_pct_mito"] = np.where(dying, 40.0, 2.0)
    cf.tl.flag_clusters(analysed)
    if edit == "leiden":
        sc.tl.leiden(
            analysed, 0.1, adjacency=analysed.obsp["integrated_connectivities"], flavor="igraph", key_added=CLUSTER
        )
    names = analysed.obs[CLUSTER].cat.categories
    analysed.obs[CLUSTER] = analysed.obs[CLUSTER].cat.rename_categories(np.roll(names, 1))
    shown = groups(manifest(analysed), CLUSTER)
    flagged = [label for label, group in shown.items() if any("mito" in flag for flag in group.get("flags", ()))]
    assert (analysed.obs[CLUSTER].isin(flagged) == dying).mean() > 0.97


def test_flags_of_another_column_stay_with_it(analysed, manifest):
    cf.pp.qc(analysed)
    analysed.obs["side"] = pd.Categorical(np.where(analysed.obs["lineage"] == "L2", "0", "1"))
    analysed.obs["qc_pct_mito"] = np.where(analysed.obs["side"] == "0", 40.0, 2.0)
    cf.tl.flag_clusters(analysed, "side", key_added="flags")
    shown = manifest(analysed)
    assert "flags" in groups(shown, "side")["0"]
    assert "flags" not in groups(shown, CLUSTER)["0"]


def test_a_second_explanation_is_shown_beside_the_clusters(analysed, manifest):
    for column in (CLUSTER, "lineage"):
        cf.tl.contrast(analysed, column)
        cf.tl.shapley(analysed, column, n_cells=3, n_features=5)
    shown = manifest(analysed)
    for column in (CLUSTER, "lineage"):
        assert all(group["markers"] and group["shapley"] for group in groups(shown, column).values())


def test_only_columns_that_were_made_used_or_named_are_in_the_file(analysed, manifest, tmp_path):
    people = np.array(["Patient Quux", "Patient Zork"])[np.arange(analysed.n_obs) % 2]
    analysed.obs["patient"], analysed["rna"].obs["consent"], analysed.obs["age"] = people, people, 40.5
    cf.tl.contrast(analysed, "lineage")
    (tmp_path / "names.csv").write_text(f"barcode,annotation\n{analysed.obs_names[0]},T cell")
    cf.read_annotations(analysed, tmp_path / "names.csv")

    listed = summary(shown := manifest(analysed))["Columns of obs"].split(", ")
    assert sorted(listed) == sorted(item["name"] for item in shown["groupings"] + shown["quantities"])
    assert {CLUSTER, "lineage", "annotation", "rna_weight"} <= set(listed)
    assert not {"patient", "rna:consent", "age", "cell_type", "time"} & set(listed)
    assert "Quux" not in (tmp_path / "report.html").read_text()
    assert list(groups(manifest(analysed, obs="patient"), "patient")) == ["Patient Quux", "Patient Zork"]
    with pytest.raises(KeyError, match="`obs` is 'patience'"):
        manifest(analysed, obs=["patience"])


def exported(data, manifest, path, *, with_fingerprint):
    """The table that a sampled report exports once cluster 0 has a name."""
    fingerprint = groups(manifest(data), CLUSTER)["0"]["fingerprint"]
    cells = data.obs_names[data.obs[CLUSTER] == "0"][::3]
    table = pd.DataFrame({"barcode": ["", *cells], "annotation": "B cells"})
    table.loc[0, ["column", "group", "fingerprint"]] = CLUSTER, "0", fingerprint
    table.iloc[:, : 5 if with_fingerprint else 4].to_csv(path, index=False)
    return path


@pytest.mark.parametrize("with_fingerprint", [True, False])
def test_names_of_whole_groups_are_refused_after_reclustering(analysed, manifest, tmp_path, with_fingerprint):
    path = exported(analysed, manifest, tmp_path / "names.csv", with_fingerprint=with_fingerprint)
    some = analysed[::2].copy()
    with pytest.warns(UserWarning, match="not among the cells"):
        cf.read_annotations(some, path)
    assert some.obs["annotation"].notna().equals(some.obs[CLUSTER] == "0")

    cf.tl.cluster(analysed, resolution=5)
    with pytest.raises(ValueError, match=r"Line 2.*stale: obs\['integrated_cluster'\]"):
        cf.read_annotations(analysed, path)
    assert "annotation" not in analysed.obs


def test_a_name_finds_its_group_after_renaming(analysed, manifest, tmp_path):
    path, members = (
        exported(analysed, manifest, tmp_path / "names.csv", with_fingerprint=True),
        analysed.obs[CLUSTER] == "0",
    )
    analysed.obs[CLUSTER] = analysed.obs[CLUSTER].cat.rename_categories({"0": "1", "1": "0"})
    cf.read_annotations(analysed, path)
    assert analysed.obs["annotation"].notna().equals(members)


@pytest.mark.parametrize("step", [1, 3])
def test_a_group_that_has_gained_cells_is_refused_in_a_subset(analysed, manifest, tmp_path, step):
    path = exported(analysed, manifest, tmp_path / "names.csv", with_fingerprint=True)
    some = analysed[1::step].copy()
    some.obs[CLUSTER] = some.obs[CLUSTER].astype(str).replace({"1": "0", "2": "0"})
    with pytest.raises(ValueError, match="stale"):
        cf.read_annotations(some, path)


def test_a_flag_for_one_well_does_not_pass_to_other_cells(counts, manifest):
    for step in (cf.pp.reduce, cf.tl.integrate, cf.tl.cluster, cf.tl.humap):
        step(counts)
    counts.obs["well"] = np.where(counts.obs[CLUSTER] == "1", 0, 1 + np.arange(counts.n_obs) % 9)
    cf.tl.flag_clusters(counts, batch_key="well")
    assert "flags" in groups(manifest(counts), CLUSTER)["1"]
    counts.obs[CLUSTER] = pd.Categorical((np.arange(counts.n_obs) // 9 % 2).astype(str))
    assert not any("flags" in group for group in groups(manifest(counts), CLUSTER).values())


def test_a_user_s_own_quality_columns_stay_out_of_a_released_result_s_report(manifest):
    stored = cf.read(FOLDER / "format_1.h5mu")
    stored.obs["qc_operator"] = "Quux"
    listed = summary(manifest(stored))["Columns of obs"].split(", ")
    assert "qc_pct_mito" in listed
    assert "qc_operator" not in listed
