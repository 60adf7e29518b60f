import anndata
import numpy as np
import pytest
from helpers import saved_and_read
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import cellfathom as cf


def on_map(points):
    return anndata.AnnData(np.ones((len(points), 1)), obsm={"X_map": np.asarray(points, dtype=np.float32)})


def clumps(n, seed=0):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(4, 2))[rng.integers(4, size=n)] * 6 + rng.standard_t(3, size=(n, 2))
    return points.astype(np.float32).astype(float)


def thesis(points, side, window):
    """The three steps as published, with no thought for speed."""
    places, members = (points - points.min(axis=0)) / side, {}
    for row, place in enumerate(places):
        members.setdefault(tuple(place.astype(int)), []).append(row)

    def candidate(square):
        rows = members[square]
        centre = 0.999 * places[rows].mean(axis=0) + 0.001 * (np.array(square) + 0.5)
        return rows[cdist([centre], places[rows]).argmin()]

    order = sorted(members, key=lambda square: (-len(members[square]), square))
    active, kept = set(order), []
    for square in order:
        near = {other for other in order if np.abs(np.subtract(other, square)).max() <= window // 2}
        if square in active and len(near) > 1:
            kept.append(candidate(square))
            active -= near
    for square in order:
        if square in active and (not kept or cdist(places[[candidate(square)]], places[kept]).min() >= 2):
            kept.append(candidate(square))
    return sorted(kept)


@given(st.integers(0, 999), st.integers(1, 150), st.floats(0.2, 5), st.sampled_from([1, 3, 5]))
def test_the_selection_is_the_published_one_and_covers_every_point(seed, n, side, window):
    points = clumps(n, seed)
    adata = on_map(points)
    cf.tl.representatives(adata, "map", cell_size=side, window=window)
    assert np.flatnonzero(adata.obs["representative"]).tolist() == thesis(points, side, window)
    assert adata.uns["representative"]["coverage_max"] <= side * max((window // 2 + 1) * 2**0.5, 2 + 2**0.5)


def test_counts_and_measures_match_brute_force():
    points = clumps(1_500)
    adata = cf.tl.representatives(on_map(points), "map", copy=True)
    chosen, found = adata.obs["representative"].to_numpy(), adata.uns["representative"]
    distances, numbers = cdist(points, points[chosen]), adata.obs["representative_number"].to_numpy()
    np.testing.assert_array_equal(numbers, numbers[chosen][distances.argmin(axis=1)])
    np.testing.assert_array_equal(adata.obs["representative_count"][chosen], np.bincount(distances.argmin(axis=1)))
    gaps = distances[~chosen].min(axis=1)
    expected = np.sort(distances[chosen], axis=1)[:, 1].mean(), gaps.mean(), gaps.std(), gaps.max()
    assert [found[name] for name in ("redundancy", "coverage", "coverage_std", "coverage_max")] == pytest.approx(
        expected
    )


@given(st.integers(0, 999), st.integers(1, 400), st.integers(1, 400), st.sampled_from([0, 1, 6]))
def test_a_target_count_is_met_exactly(seed, n, target, decimals):
    points = clumps(n, seed).round(decimals) + 0.0
    adata = cf.tl.representatives(on_map(points), "map", n_representatives=target, copy=True)
    assert adata.obs["representative"].sum() == min(target, len(np.unique(points, axis=0)))
    assert adata.obs["representative_count"].sum() == n


def test_outliers_and_thin_parts_stay_where_a_random_sample_loses_them():
    rng = np.random.default_rng(0)
    points = np.vstack([rng.normal(size=(20_000, 2)), [[30, 0], [0, -12], [1e4, 1e4]]])
    adata = cf.tl.representatives(on_map(points), "map", n_representatives=200, copy=True)
    found, sample = adata.uns["representative"], rng.choice(20_000, 200, replace=False)
    assert adata.obs["representative"].iloc[-3:].all()
    by_chance = cdist(points[:20_000], points[sample])
    assert found["coverage_max"] < by_chance.min(axis=1).max() / 2
    assert found["redundancy"] > 2 * np.sort(by_chance[sample], axis=1)[:, 1].mean()


def test_the_order_of_the_cells_does_not_matter():
    adata = on_map(clumps(2_000))
    first, second = (cf.tl.representatives(data, "map", copy=True).obs for data in (adata, adata[::-1]))
    assert first.equals(second.loc[first.index])


def test_a_level_is_thinned_and_drawn_without_the_cells_outside_it(analysed, tmp_path):
    cf.tl.representatives(analysed, "humap_1", n_representatives=40, key_added="few")
    np.testing.assert_array_equal(analysed.obs["few_number"] >= 0, analysed.obs["humap_level"] >= 1)
    mdata = saved_and_read(analysed, tmp_path)[::-1].copy()
    marks = cf.pl.representatives(mdata, color="lineage", key="few", show=False).collections[0]
    drawn, chosen = np.asarray(marks.get_offsets()), mdata.obsm["X_humap_1"][mdata.obs["few"]]
    np.testing.assert_array_equal(drawn[drawn[:, 0].argsort()], chosen[chosen[:, 0].argsort()])
    counts = mdata.obs["few_count"][mdata.obs["few"]].to_numpy()
    assert marks.get_sizes()[drawn[:, 0].argsort()][counts[chosen[:, 0].argsort()].argmax()] == marks.get_sizes().max()

    with pytest.raises(ValueError, match="stale"):
        cf.pl.representatives(mdata[:700].copy(), key="few")
    mdata.obsm["X_humap_1"] = -mdata.obsm["X_humap_1"]
    with pytest.raises(ValueError, match="stale"):
        cf.pl.representatives(mdata, key="few")


@pytest.mark.parametrize(
    ("points", "arguments", "cause"),
    [
        (np.ones((5, 1)), {}, "2-D"),
        (np.full((5, 2), np.nan), {}, "places 0 cells"),
        (np.full((5, 2), np.inf), {}, "infinite"),
        (np.eye(2), {"cell_size": 1, "n_representatives": 1}, "not both"),
        (np.eye(2), {"cell_size": 0}, "cell_size"),
        (np.eye(2), {"window": 2}, "window"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(points, arguments, cause):
    adata = on_map(points)
    with pytest.raises(ValueError, match=cause):
        cf.tl.representatives(adata, "map", **arguments)
    assert not adata.uns
    assert adata.obs.columns.empty
