from itertools import combinations
from unittest.mock import patch

import anndata
import numpy as np
import pandas as pd
import pytest
from helpers import joined, saved_and_read
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn.linear_model import LinearRegression
from sklearn.metrics.pairwise import cosine_similarity

import cellfathom as cf
from cellfathom.core.counts import blocks
from cellfathom.core.trajectory import forest as links
from cellfathom.core.trajectory import polar


def stream(points, times):
    data = anndata.AnnData(np.ones((len(points), 2), dtype=np.float32))
    data.obsm["X_integrated"], data.obs["t"] = np.asarray(points, dtype=np.float32), times
    return data


def parents_of(data):
    found, (children, parents) = np.full(data.n_obs, -1), data.obsp["forest_parents"].nonzero()
    found[children] = parents
    return found


def brute_force(data, threshold, decay):
    gaps = np.subtract.outer(*[data.obs["t"].to_numpy(dtype=float)] * 2)
    scores = cosine_similarity(data.obsm["X_integrated"].astype(float)) * np.exp(-decay * np.abs(gaps))
    scores[gaps <= 0] = -np.inf
    return np.where(scores.max(axis=1) > threshold, scores.argmax(axis=1), -1)


def random_stream(seed, n, n_times):
    rng = np.random.default_rng(seed)
    return stream(rng.normal(size=(n, 6)), rng.permutation(n) % n_times / n_times)


@given(st.integers(0, 999), st.integers(2, 1_400), st.sampled_from([2, 7, 2_000]), st.floats(0, 1), st.floats(0, 5))
def test_forest_equals_brute_force(seed, n, n_times, threshold, decay):
    data = random_stream(seed, n, n_times)
    cf.tl.topic_forest(data, "t", threshold=threshold, decay=decay)
    parents, depth, tree = parents_of(data), *(data.obs[f"forest_{part}"].to_numpy(int) for part in ("depth", "tree"))
    np.testing.assert_array_equal(parents, brute_force(data, threshold, decay))
    np.testing.assert_array_equal(depth, np.where(parents < 0, 0, depth[parents] + 1))
    assert (tree == tree[parents])[parents >= 0].all()
    assert len(set(tree)) == np.sum(parents < 0)
    assert len(np.unique(data.obsm["X_forest"], axis=0)) == n


@given(st.integers(0, 999), st.integers(2, 1_400), st.sampled_from([2, 2_000]), st.sampled_from([0, 0.3, 5]))
def test_links_settled_by_neighbours_equal_those_of_halving(seed, n, n_times, decay):
    rng = np.random.default_rng(seed)
    points, times = rng.normal(size=(n, 6))[rng.integers(n, size=n)], np.sort(np.arange(n) % n_times / n_times)
    points[rng.random(n) < 0.02] = 0
    halved = links.link(points, times, decay)
    with patch.dict(links._HALVED_ALONE_UP_TO, items=0, times=0):
        settled = links.link(points, times, decay)
    np.testing.assert_allclose(settled.score, halved.score, atol=1e-5)
    np.testing.assert_array_equal(times[settled.parents] < times, halved.parents >= 0)


def test_of_equal_cells_the_first_is_the_parent_and_empty_ones_are_roots():
    data = stream([[1, 2]] * 1_200 + [[0, 0]], np.arange(1_201))
    cf.tl.topic_forest(data, "t")
    assert parents_of(data).tolist() == [-1, *[0] * 1_199, -1]
    assert len(np.unique(data.obsm["X_forest"], axis=0)) == 1_201


def test_a_new_state_starts_its_own_tree_by_default():
    rng, times = np.random.default_rng(0), np.repeat([1, 2, 3], 200)
    state = np.where(times > 1, np.arange(600) % 2, 0)
    data = stream(np.eye(10)[state] + rng.normal(0, 0.05, (600, 10)), times)
    cf.tl.topic_forest(data, "t")
    np.testing.assert_array_equal(parents_of(data) < 0, (times == 1) | ((times == 2) & (state == 1)))


def test_measures_equal_their_definitions():
    data = random_stream(0, 300, 40)
    data.obs["label"] = np.where(np.arange(300) < 10, np.nan, data.obsm["X_integrated"][:, :3].argmax(axis=1))
    cf.tl.topic_forest(data, "t", threshold=0.75, groupby="label")
    entry, parents, obs = data.uns["forest"], parents_of(data), data.obs
    children, trees = np.flatnonzero(parents >= 0), obs.groupby("forest_tree")

    def gini(counts):
        return sum(abs(a - b) for a, b in combinations(counts, 2)) / (len(counts) - 1) / sum(counts)

    degrees = np.bincount(np.concatenate([children, parents[children]]), minlength=300)
    tallies = [np.unique(degrees[rows], return_counts=True) for rows in trees.indices.values()]
    assert entry["measures"] == pytest.approx(
        {
            "threshold": 0.75,
            "n_trees": trees.ngroups,
            "size_gini": gini(list(trees.size())),
            "degree_exponent": np.mean([np.polyfit(*np.log(tally), 1)[0] for tally in tallies if len(tally[0]) > 1]),
            "mean_depth": trees["forest_depth"].mean().mean(),
            "similarity": cosine_similarity(data.obsm["X_integrated"])[children, parents[children]].mean(),
            "purity": np.mean([gini(row) for row in pd.crosstab(obs["forest_tree"], obs["label"]).to_numpy()]),
            "time_gap": np.mean(obs["t"].to_numpy()[children] - obs["t"].to_numpy()[parents[children]]),
        },
        rel=1e-5,
    )
    assert entry["sweep"].iloc[15].to_dict() == pytest.approx(entry["measures"])
    assert entry["sweep"]["n_trees"].is_monotonic_increasing
    labels = obs["label"].to_numpy()
    assert entry["transitions"]["n_links"].tolist() == [
        n for n in pd.crosstab(labels[parents[children]], labels[children]).to_numpy().ravel() if n
    ]


@given(st.integers(0, 999))
def test_the_polar_objective_never_falls(seed):
    rng = np.random.default_rng(seed)
    forest, start = links.link(rng.normal(size=(80, 4)), np.arange(80.0), 0).forest(0.5), rng.uniform(-3, 3, 80)

    def objective(angles):
        total = 0
        for depth in range(forest.depth.max()):
            inner, outer = np.flatnonzero(forest.depth == depth), np.flatnonzero(forest.depth == depth + 1)
            linked = (inner[:, None] == forest.parents[outer]).astype(float)
            centred = linked - linked.mean(axis=0) - linked.mean(axis=1)[:, None] + linked.mean()
            total += (centred * np.cos(angles[inner, None] - angles[outer])).sum()
        return total

    path = [objective(polar.embed(forest, start, sweeps)) for sweeps in range(6)]
    assert np.diff(path).min() > -1e-9
    assert path[-1] > path[0]


@pytest.mark.parametrize("radius", ["time", "depth"])
def test_rings_are_in_order_and_links_do_not_cross(radius):
    data = random_stream(1, 400, 25)
    cf.tl.topic_forest(data, "t", radius=radius)
    place, depth, parents = data.obsm["X_forest"] @ [1, 1j], data.obs["forest_depth"].to_numpy(int), parents_of(data)
    assert stats.pearsonr(abs(place), data.obs["t"] if radius == "time" else depth).statistic > 0.99999
    angles = np.angle(place) % (2 * np.pi)
    for ring in range(1, depth.max() + 1):
        children = np.flatnonzero(depth == ring)
        children = children[np.argsort(angles[children])]
        assert np.diff(angles[children]).min(initial=1) > 2 * np.pi / 400
        assert np.diff(angles[parents[children]]).min(initial=0) >= 0


def test_times_are_read_as_users_store_them():
    data = random_stream(0, 120, 4)
    days = np.array([2, 3, 10, 11])[(data.obs["t"] * 4).astype(int)]
    expected = brute_force(data, 0.5, 0)
    for column in (
        days,
        days.astype(str),
        pd.Categorical(days.astype(str)),
        pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
        pd.Categorical([f"day {day}" for day in days], ["day 2", "day 3", "day 10", "day 11"], ordered=True),
    ):
        data.obs["when"] = column
        cf.tl.topic_forest(data, "when", threshold=0.5)
        np.testing.assert_array_equal(parents_of(data), expected)


def test_cells_without_a_time_are_left_out(tmp_path):
    data = random_stream(0, 100, 10)
    data.obs["t"] = [np.nan, np.inf, *data.obs["t"][2:]]
    with pytest.warns(UserWarning, match="2 cells"):
        cf.tl.topic_forest(data, "t", threshold=0.5)
    data = saved_and_read(data, tmp_path)
    assert np.isnan(data.obsm["X_forest"][:2]).all()
    assert data.obs["forest_tree"].isna().sum() == 2
    np.testing.assert_array_equal(parents_of(data[2:]), brute_force(data[2:], 0.5, 0))
    assert len(cf.pl.topic_forest(data, color="forest_depth", show=False).collections[0].get_paths()) == np.sum(
        parents_of(data) >= 0
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time_key": "stage"}, "no known order"),
        ({"time_key": "same"}, "two different times"),
        ({"time_key": "nope"}, "not a column"),
        ({"threshold": 23}, "cosine"),
        ({"decay": -1}, "decay"),
        ({"radius": "size"}, "depth"),
        ({"use_rep": "X_reduced"}, "pp.reduce"),
        ({"groupby": "t"}, "continuous"),
    ],
)
def test_bad_input_is_explained_and_writes_nothing(options, message):
    data = random_stream(0, 20, 4)
    data.obs["stage"], data.obs["same"] = ["E9", "E10"] * 10, 1
    with pytest.raises((ValueError, KeyError), match=message):
        cf.tl.topic_forest(data, **{"time_key": "t", **options})
    assert not data.uns
    assert not data.obsp


@given(st.integers(0, 999))
def test_directions_equal_least_squares_on_correlated_axes(seed):
    rng = np.random.default_rng(seed)
    layout = rng.normal(size=(300, 2)) @ [[5, 2], [0, 0.5]] + 100
    values = np.column_stack([(layout - 100) @ rng.normal(size=(2, 4)) + rng.normal(size=(300, 4)), np.full(300, 0.3)])
    data = anndata.AnnData(
        values.astype(np.float32), obsm={"X_tsne": np.where(np.arange(300)[:, None] < 20, np.nan, layout)}
    )
    cf.tl.directions(data, "tsne")
    offsets, values = layout[20:] - layout[20:].mean(axis=0), values[20:]
    for j in range(4):
        fit = LinearRegression().fit(offsets, values[:, j])
        arrow = fit.coef_ / np.linalg.norm(fit.coef_) * np.sqrt(fit.score(offsets, values[:, j]))
        np.testing.assert_allclose(data.varm["directions_arrow"][j], arrow, atol=1e-4)
        radial = stats.pearsonr(np.hypot(*offsets.T), values[:, j]).statistic
        assert data.varm["directions_radial"][j, 0] == pytest.approx(radial, abs=1e-4)
    assert not data.varm["directions_arrow"][4].any()
    sectors = np.degrees(np.angle(offsets @ [1, 1j])) % 360 // 30
    means = pd.DataFrame(values).groupby(sectors).mean().reindex(range(12))
    np.testing.assert_allclose(data.varm["directions_sectors"].T, means, atol=1e-4)


def test_directions_pair_cells_by_barcode_and_stream(counts, monkeypatch):
    import dask.array

    layout = np.column_stack([counts.obs["time"], counts.obs["lineage"].cat.codes])
    alone = counts["rna"][:1_000].copy()
    alone.obsm["map"] = layout[:1_000]
    expected = cf.tl.directions(alone, "map", copy=True).varm["directions_arrow"]

    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", 40_000)
    partly = joined(atac=counts["atac"], rna=counts["rna"][:1_000][::-1].copy())
    partly.obsm["map"], alone.X = layout, dask.array.from_array(alone.X.toarray(), chunks=(300, -1))
    for data, rna in ((partly, partly["rna"]), (alone, alone)):
        cf.tl.directions(data, "map")
        np.testing.assert_allclose(rna.varm["directions_arrow"], expected, atol=1e-5)
    assert set(partly.uns["directions"]["arrows"]["mod"]) == {"rna", "atac"}


@pytest.mark.parametrize("suffix", [None, "zarr"])
def test_results_survive_saving_and_reordering(analysed, tmp_path, suffix):
    analysed = analysed[:400].copy()
    analysed.uns.clear()
    analysed.obs["label"] = analysed.obs["lineage"].cat.rename_categories(lambda name: f"T/NK ${name}_$")
    cf.tl.topic_forest(analysed, "time", groupby="label", key_added="trees")
    cf.tl.directions(analysed, "trees", key_added="arrows", layer={"rna": None})
    read = saved_and_read(analysed, tmp_path, suffix)
    backwards = read[::-1].copy()

    def drawn(ax):
        return {tuple(path.vertices[[0, -1]].round(5).ravel()) for path in ax.collections[0].get_paths()}

    before, after = (cf.pl.directions(data, key="arrows", show=False) for data in (analysed, backwards))
    assert drawn(before) == drawn(after) > drawn(cf.pl.topic_forest(read[:200], key="trees", show=False)) > set()
    assert [text.get_text() for text in before.texts] == [text.get_text() for text in after.texts]
    with pytest.raises(ValueError, match="stale"):
        cf.pl.directions(read[:200], key="arrows")
    cf.tl.topic_forest(read, "time", threshold=0.95, key_added="trees")
    with pytest.raises(ValueError, match="has changed"):
        cf.pl.directions(read, key="arrows")


def test_arrows_point_to_where_named_features_are_high(analysed):
    with pytest.raises(KeyError, match="topic_forest first"):
        cf.tl.directions(analysed)
    cf.tl.directions(analysed, "humap", mod="rna")
    best = analysed.uns["directions"]["arrows"].iloc[0]
    label = cf.pl.directions(analysed, features=best["feature"], show=False).texts[-1]
    along = analysed.obsm["X_humap"] @ (label.xy - analysed.obsm["X_humap"].mean(axis=0))
    assert label.get_text() == best["feature"]
    assert stats.spearmanr(along, analysed["rna"][:, best["feature"]].X.toarray().ravel()).statistic > 0.4
    with pytest.raises(KeyError, match="no directions for modality 'atac'"):
        cf.pl.directions(analysed, features=[analysed["atac"].var_names[0]])


def test_pancreas_runs_from_ductal_to_endocrine_cells(real_data):
    data = cf.read(real_data("pancreas_endocrine_4k.h5ad"))
    cf.pp.reduce(data)
    cf.tl.integrate(data)
    types = data.obs["cell_type"].astype(int).to_numpy()  # 0 ductal, 1-2 Ngn3, 3 pre-endocrine, 4 beta, 5 alpha
    points = data.obsm["X_integrated"]
    root = np.flatnonzero(types == 0)[(points[types == 0] @ points[types == 2].mean(axis=0)).argmin()]
    data.obs["t"] = sparse.csgraph.dijkstra(data.obsp["integrated_distances"], directed=False, indices=root)
    cf.tl.topic_forest(data, "t")
    cf.tl.directions(data)

    parents, layout = parents_of(data), data.obsm["X_forest"]
    passed, cells = np.zeros((data.n_obs, 8), dtype=bool), np.arange(data.n_obs)
    while (cells >= 0).any():
        passed[cells >= 0, types[cells[cells >= 0]]] = True
        cells = np.where(cells >= 0, parents[cells], -1)
    assert passed[types >= 4][:, [0, 2, 3]].all(axis=1).mean() > 0.9
    assert pd.Series(np.hypot(*layout.T)).groupby(np.minimum(types, 4)).mean().is_monotonic_increasing
    ax = cf.pl.directions(data, show=False)
    drawn = {text.get_text() for text in ax.texts}
    known = {"Ins1", "Ins2", "Nnat", "Gcg", "Ghrl", "Sst", "Mafb", "Isl1", "Chga", "Chgb", "Cpe", "Neurog3", "Btbd17"}
    known |= {"Fev", "Pax4", "Arx", "Pdx1", "Nkx6-1", "Iapp", "Pyy", "Tmem27", "Pcsk2", "Pcsk1n"}
    assert len(known & drawn) >= 3
    arrows = pd.DataFrame(data.varm["directions_arrow"], data.var_names)
    # Beta cells arise on several branches, which can lie on opposite sides.
    for gene, cell_type, least in [("Ins2", 4, 0), ("Gcg", 5, 0.7), ("Ghrl", 7, 0.7)]:
        assert cosine_similarity([arrows.loc[gene]], [layout[types == cell_type].mean(axis=0)]).item() > least
    assert "Spp1" in ax.get_xlabel().splitlines()[0]
