import numpy as np
import pandas as pd
import pytest
from helpers import neighbours_in
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, spatial, stats
from sklearn import datasets, manifold

from cellfathom import metrics

AGAINST_DATA = [getattr(metrics, name) for name in metrics.__all__ if name != "disparity"]
ALL = [*AGAINST_DATA, metrics.disparity]


def cloud(n, seed=0):
    rng = np.random.default_rng(seed)
    high = rng.normal(size=(n, 6)) * [4, 3, 1, 1, 1, 1]
    return high, high[:, :2] + rng.normal(size=(n, 2))


@given(st.integers(0, 1_000), st.integers(25, 150), st.integers(1, 12))
def test_neighbourhood_measures_match_scikit_learn(seed, n, k):
    high, low = cloud(n, seed)
    shared = np.mean([len(set(a) & set(b)) for a, b in zip(neighbours_in(high, k), neighbours_in(low, k), strict=True)])
    assert metrics.neighborhood_preservation(high, low, n_neighbors=k) == pytest.approx(shared / k)
    for ours, spaces in ((metrics.trustworthiness, (high, low)), (metrics.continuity, (low, high))):
        expected = manifold.trustworthiness(*spaces, n_neighbors=k)
        assert ours(high, low, n_neighbors=k) == pytest.approx(expected, abs=1e-4)


def test_distance_correlation_is_spearmans():
    high, low = cloud(120)
    ranks = [stats.rankdata(np.linalg.norm(x[:, None] - x, axis=2)[np.triu_indices(120, 1)]) for x in (high, low)]
    assert metrics.distance_correlation(high, low) == pytest.approx(np.corrcoef(*ranks)[0, 1])


@pytest.mark.filterwarnings("ignore:The number of connected components", "ignore:Changing the sparsity")
@pytest.mark.parametrize("gap", [0, 100])
def test_demap_matches_isomaps_geodesics_whether_or_not_the_graph_is_connected(gap):
    high, low = cloud(180)
    high[:60, 2] += gap
    high[60:120, 3] += 2 * gap
    paths = manifold.Isomap(n_neighbors=10).fit(high).dist_matrix_[np.triu_indices(180, 1)]
    expected = stats.spearmanr(paths, spatial.distance.pdist(low))[0]
    assert metrics.demap(high, low, n_neighbors=10) == pytest.approx(expected, abs=1e-5)


def test_demap_prefers_the_unrolled_swiss_roll_and_distance_correlation_the_rolled_one():
    roll, angle = datasets.make_swiss_roll(800, random_state=0)
    flat = np.column_stack([angle**2 / 2, roll[:, 1]])
    assert metrics.demap(roll, flat, n_neighbors=7) > 0.98 > 0.6 > metrics.demap(roll, roll[:, ::2], n_neighbors=7)
    assert metrics.distance_correlation(roll, flat) < metrics.distance_correlation(roll, roll[:, ::2])


@given(st.integers(0, 1_000))
def test_disparity_is_the_procrustes_residual(seed):
    high, low = cloud(40, seed)
    a, b = ((x - x.mean(axis=0)) / np.linalg.norm(x - x.mean(axis=0)) for x in (high[:, :3], low))
    expected = 1 - np.linalg.svd(a.T @ b, compute_uv=False).sum() ** 2
    assert metrics.disparity(high[:, :3], low) == pytest.approx(expected)
    assert metrics.disparity(low, 3 * low[:, ::-1] + 7) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("measure", ALL)
def test_rows_with_nan_are_left_out_and_offsets_do_not_matter(measure):
    high, low = cloud(200)
    expected = measure(high[30:], low[30:])
    high[:20], low[10:30, 0] = np.nan, np.nan
    assert measure(pd.DataFrame(high + 1e7), low) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("measure", AGAINST_DATA)
def test_a_sample_is_seeded_and_close_to_the_whole(measure):
    high, low = cloud(1_000)
    sampled = measure(high, low, n_queries=300)
    assert sampled == measure(high, low, n_queries=300) != measure(high, low, n_queries=300, rng=1)
    assert sampled == pytest.approx(measure(high, low), abs=0.03)


@pytest.mark.parametrize("measure", AGAINST_DATA)
def test_a_perfect_map_of_many_duplicates_scores_one(measure):
    line = np.repeat([0.0, 1, 3, 7], 40)
    assert measure(line, line) == pytest.approx(1)


@pytest.mark.parametrize("measure", ALL)
def test_bad_input_names_its_cause(measure):
    high, low = cloud(100)
    for bad, cause in (
        (low[:50], "same cells"),
        (low * np.nan, "0 rows without NaN"),
        (low * np.inf, "infinite"),
        (low * 0, "coincide"),
        (sparse.csr_array(low), "dense array"),
        ("X_humap", "dense array"),
    ):
        with pytest.raises(ValueError, match=cause):
            measure(high, bad)


def test_neighbourhoods_must_fit_the_data():
    with pytest.raises(ValueError, match=r"`n_neighbors`.* from 1 to 19"):
        metrics.neighborhood_preservation(*cloud(20))
    with pytest.raises(ValueError, match=r"`n_neighbors`.* from 1 to 9"):
        metrics.trustworthiness(*cloud(20))
