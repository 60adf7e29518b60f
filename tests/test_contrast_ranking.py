"""The order of markers, which is the same wherever they are listed."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata import AnnData
from helpers import saved_and_read
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import cellfathom as cf
from cellfathom.core.markers.contrast import Statistics
from cellfathom.core.markers.ranking import ranking, specificity


@pytest.fixture
def planted():
    """In group a: a gene of its own, an abundant one that all cells have, and one seen in two cells."""
    rng = np.random.default_rng(0)
    means = np.ones((1_200, 200))
    means[:, :3] = 0.005, 20, 0
    means[:400, :2] = 0.5, 40
    means[:2, 2] = 30
    var = pd.DataFrame(index=["specific", "broad", "stray", *(f"g{i}" for i in range(197))])
    adata = AnnData(sparse.csr_matrix(rng.poisson(means), dtype=np.float32), var=var)
    adata.obs["group"] = pd.Categorical(np.repeat(list("abc"), 400))
    return adata


@pytest.mark.parametrize(
    ("options", "expected"), [({}, ["specific", "broad"]), ({"rank_by": "t"}, ["broad", "specific"])]
)
def test_every_list_has_the_chosen_order(planted, tmp_path, options, expected):
    cf.tl.contrast(planted, "group", **options)
    planted = saved_and_read(planted, tmp_path)
    assert cf.get.contrast(planted, "a", n_features=2)["feature"].tolist() == expected
    assert sc.get.rank_genes_groups_df(planted, "a", key="contrast")["names"][:2].tolist() == expected
    for plot in (cf.pl.contrast, cf.pl.contrast_heatmap):
        assert [label.get_text() for label in plot(planted, "a", show=False).get_xticklabels()] == expected
    assert [ax.get_title() for ax in cf.pl.histograms(planted, "a", n_features=2, show=False)] == expected


@pytest.mark.parametrize(("groups", "reference"), [("a", "b"), ("b", "a")])
def test_the_graph_names_the_best_marker_of_a_group_or_of_a_reference(planted, groups, reference):
    cf.tl.contrast(planted, "group", groups=groups, reference=reference)
    texts = {text.get_text() for text in cf.pl.contrast_graph(planted, ["a", "b"], n_features=1, show=False).texts}
    assert texts & {"specific", "broad"} == {"specific"}


def test_the_table_can_be_read_in_the_other_order(planted):
    cf.tl.contrast(planted, "group")
    by_t = cf.get.contrast(planted, "a", rank_by="t")
    assert by_t["t"].is_monotonic_decreasing
    assert by_t.set_index("feature")["specificity"]["stray"] == 0
    for call in (cf.tl.contrast, cf.get.contrast):
        with pytest.raises(ValueError, match="`rank_by`"):
            call(planted, "group" if call is cf.tl.contrast else "a", rank_by="auc")


def test_a_result_of_the_release_keeps_its_order():
    released = cf.read(Path(__file__).parent / "released" / "format_1.h5mu")
    assert cf.get.contrast(released, "0", mod="rna")["t"].is_monotonic_decreasing
    assert cf.get.contrast(released, "0", mod="rna", rank_by="specificity")["specificity"].is_monotonic_decreasing


@given(seed=st.integers(0, 1_000), n_features=st.none() | st.integers(1, 40))
def test_markers_come_first_and_the_others_follow_by_t(seed, n_features):
    rng = np.random.default_rng(seed)
    t = rng.normal(0, 3, 30).round()
    statistics = Statistics(t, -np.abs(t), -np.abs(t), rng.random(30), t * rng.random(30), *100 * rng.random((2, 30)))
    scores = specificity(statistics)
    assert (t[scores > 0] >= 2).all()
    expected = sorted(range(30), key=lambda i: (-scores[i], -t[i]))
    assert ranking(statistics, "specificity", n_features).tolist() == expected[:n_features]


def test_textbook_markers_come_first(real_data):
    textbook = pd.read_csv(Path(__file__).parents[1] / "benchmarks" / "textbook_markers.csv", comment="#")
    ranks = []
    for name, listed in textbook.groupby("data"):
        mdata = cf.read(real_data(name))
        cf.tl.contrast(mdata, "cell_type")
        for row in listed.itertuples():
            ranks.append(cf.get.contrast(mdata, row.cell_type, mod="rna")["feature"].tolist().index(row.gene) + 1)
    assert np.median(ranks) <= 5
