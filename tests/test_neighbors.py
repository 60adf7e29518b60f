import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import spatial

from cellfathom.core.graph import neighbors
from cellfathom.core.graph.neighbors import nearest


@given(st.integers(2, 300), st.integers(1, 20), st.integers(1, 40), st.integers(0, 99), st.sampled_from([0, 1_000]))
def test_exact_search_equals_brute_force(n, width, k, seed, offset):
    points = (np.random.default_rng(seed).normal(size=(n, width)) + offset).astype(np.float32)
    distances = spatial.distance.cdist(points, points) + np.diag(np.full(n, np.inf))
    found = nearest(points, k)
    np.testing.assert_allclose(found.distances, np.sort(distances, axis=1)[:, : min(k, n - 1)], atol=2e-3)
    np.testing.assert_allclose(found.distances, np.take_along_axis(distances, found.indices, axis=1), atol=1e-5)


def test_queries_may_be_their_own_neighbours():
    points = np.random.default_rng(0).normal(size=(2_500, 5))
    np.testing.assert_array_equal(
        nearest(points, 3, points[:50]).indices, spatial.KDTree(points).query(points[:50], 3)[1]
    )


@pytest.mark.parametrize("n_identical", [0, 9_000])
def test_approximate_search_finds_nearly_all(n_identical):
    rng = np.random.default_rng(0)
    n = neighbors.EXACT_UP_TO + 4_000
    points = (rng.normal(size=(30, 16))[rng.integers(30, size=n)] * 2 + rng.normal(size=(n, 16))).astype(np.float32)
    points[n - n_identical :] = points[-1]
    found, truth = nearest(points, 10), spatial.KDTree(points).query(points[:500], 11)[0][:, 1:]
    assert np.isclose(found.distances[:500], truth, rtol=1e-4).mean() > 0.97
    assert not (found.indices == np.arange(n)[:, None]).any()
    assert (np.diff(np.sort(found.indices, axis=1), axis=1) > 0).all()


def test_a_zero_distance_is_an_edge():
    graph = nearest(np.ones((40, 3)), 5).to_csr()
    assert graph.nnz == 200
    assert not graph.data.any()


def test_very_many_centres_are_searched_approximately_too(monkeypatch):
    monkeypatch.setattr(neighbors, "EXACT_UP_TO", 100)
    monkeypatch.setattr(neighbors, "_CELL_SIZE", 24)
    points = np.random.default_rng(0).normal(size=(6_000, 3))
    truth = spatial.KDTree(points).query(points, 6)[1][:, 1:]
    assert (nearest(points, 5).indices == truth).mean() > 0.99
