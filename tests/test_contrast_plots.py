import numpy as np
import pytest
from matplotlib.collections import LineCollection, QuadMesh
from matplotlib.colors import to_hex
from scipy import stats

import cellfathom as cf
from cellfathom.pl._glyphs import _sector


@pytest.fixture
def contrasted(counts):
    cf.tl.contrast(counts, "lineage")
    return counts


def texts(ax):
    return {text.get_text(): text.get_position() for text in ax.texts}


def lines(ax):
    return [np.array(found.get_segments()) for found in ax.collections if isinstance(found, LineCollection)]


def test_the_graph_joins_q_to_t_for_the_features_in_focus(contrasted):
    ax = cf.pl.contrast_graph(contrasted, "L1", mod="rna", focus=(5, 20), n_features=6, show=False)
    table = (
        cf.get.contrast(contrasted, "L1", mod="rna").query("-20 <= log10_q <= -5").sort_values("log10_q", kind="stable")
    )
    (segments,) = lines(ax)
    np.testing.assert_allclose(segments[:, 0, 1], (-table["log10_q"] - 5) / 15, atol=1e-5)
    assert stats.pearsonr(segments[:, 1, 1], table["t"]).statistic == pytest.approx(1)
    heights = np.sort([texts(ax)[name][1] for name in table.nlargest(6, "specificity")["feature"]])
    assert np.diff(heights).min() > 0.04


def test_two_groups_are_mirrored_with_their_own_markers(counts):
    cf.tl.contrast(counts, "lineage", reference="L2")
    shown = texts(cf.pl.contrast_graph(counts, ["L0", "L2"], mod="rna", show=False))
    ranking = cf.get.contrast(counts, "L0", mod="rna")["feature"]
    assert shown[ranking.iloc[0]][0] < 0 < shown[ranking.iloc[-1]][0]
    assert {"rna: L0 against L2", "rna: L2 against L0"} <= set(shown)
    with pytest.raises(ValueError, match="one group or two"):
        cf.pl.contrast_graph(counts, ["L0", "L1", "L3"])


@pytest.mark.parametrize("reference", ["rest", "L3"])
def test_histograms_hold_the_cells_of_the_contrast(counts, reference):
    cf.tl.contrast(counts, "lineage", reference=reference)
    axes, markers = (
        cf.pl.histograms(counts, "L1", n_features=2, show=False),
        cf.get.contrast(counts, "L1", n_features=2),
    )
    assert [ax.get_title() for ax in axes] == markers["feature"].tolist()
    shares = [[bars.get_data().values.sum() for bars in ax.patches] for ax in axes]
    np.testing.assert_allclose(shares, markers[["pct_in", "pct_out"]], atol=1e-3)


def test_the_heatmap_and_the_dots_show_the_stored_numbers(contrasted):
    ax, dots = (
        plot(contrasted, mod="atac", n_features=2, show=False) for plot in (cf.pl.contrast_heatmap, cf.pl.contrast)
    )
    names, table = [label.get_text() for label in ax.get_xticklabels()], cf.get.contrast(contrasted, mod="atac")
    wide = table.pivot(index="group", columns="feature")
    (tiles,) = (found for found in ax.collections if isinstance(found, QuadMesh))
    np.testing.assert_array_equal(tiles.get_array(), wide["t"][names])
    assert len(ax.collections[-1].get_offsets()) == (wide["log10_q"][names] < np.log10(0.05)).to_numpy().sum()
    np.testing.assert_array_equal(dots.collections[0].get_array(), wide["log2_fold_change"][names].T.to_numpy().ravel())


def test_glyphs_shade_each_feature_where_it_is(contrasted):
    lineage = contrasted.obs["lineage"].cat.codes.to_numpy()
    is_shown = (lineage < 4) & (contrasted.obs.groupby("lineage").cumcount().to_numpy() < 100)  # equally full squares
    contrasted.obsm["X_line"] = np.where(is_shown[:, None], np.column_stack([lineage, 0 * lineage]), np.nan)
    markers = cf.get.contrast(contrasted, ["L0", "L2"], n_features=1)["feature"]
    ax = cf.pl.glyphs(contrasted, markers, "line", n_bins=4, show=False)
    assert [sectors.get_facecolors().sum(axis=1).argmin() for sectors in ax.collections] == [0, 2, 0, 2]


@pytest.mark.parametrize("n", range(1, 9))
def test_sectors_have_equal_areas(n):
    for x, y in (_sector(i, n).T for i in range(n)):
        assert abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 == pytest.approx(4 / n)


@pytest.mark.filterwarnings("ignore:Modality 'rna' has negative")
@pytest.mark.parametrize("plot", ["contrast", "contrast_heatmap", "contrast_graph", "histograms"])
def test_scaled_values_and_any_label_can_be_drawn(counts, plot):
    rna = counts["rna"][:, :30].copy()
    rna.X = stats.zscore(rna.X.toarray())
    rna.obs["type"] = np.where(counts.obs["lineage"] == "L0", r"_$\a$", "other")
    cf.tl.contrast(rna, "type")
    figure = getattr(cf.pl, plot)(rna, r"_$\a$", return_fig=True)
    figure.canvas.draw()
    assert any(r"_\$\a\$" in text.get_text() for text in figure.findobj(lambda artist: hasattr(artist, "get_text")))


def test_links_are_arcs_from_the_gene_to_its_peaks(counts):
    counts["rna"].var["interval"] = [f"chr1:{3_000 * i}-{3_000 * i + 1}" for i in range(600)]
    counts["atac"].X = counts["atac"].X.toarray()
    counts["atac"].X[:, 25] = counts["rna"].X[:, 7].toarray().ravel()
    cf.tl.links(counts, "gene7", window=10_000)
    ax, best = cf.pl.links(counts, "gene7", fdr=1e-3, show=False), cf.get.links(counts).iloc[0]
    (arc,) = (line for line in ax.lines if to_hex(line.get_color()) == "#b2182b")
    np.testing.assert_allclose(arc.get_xdata()[[0, -1]], [0.021, 0.02525], atol=1e-5)
    assert arc.get_ydata().max() == pytest.approx(best["z"], rel=1e-3)
    assert {"gene7", "gene8"} <= set(texts(ax))
