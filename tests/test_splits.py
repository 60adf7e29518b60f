"""The test of a split, on arrays."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cellfathom.core.cluster.choosing import choose_clusters, homes_in, kept_apart
from cellfathom.core.cluster.discriminant import centres_and_spread, held_out_positions
from cellfathom.core.cluster.evidence import Scores
from cellfathom.core.cluster.separation import cut_normal_separation, density_between, judge
from cellfathom.core.cluster.tree import build_tree, leaves
from cellfathom.core.graph.neighbors import nearest
from cellfathom.core.graph.walk import connectivities


def analyse(points, rng, **options):
    points = points.astype(np.float32)
    graph, scores = connectivities(nearest(points, 15).to_csr()), [Scores.of(points)]
    labels = choose_clusters(scores, graph, points, rng, **options)
    return labels, build_tree(scores, graph, points, labels, rng.permutation(len(points)))


def split_of(points, is_second, depth=None):
    sides = np.flatnonzero(~is_second), np.flatnonzero(is_second)
    return judge([Scores.of(points, depth=depth)], *sides, sizes=[len(side) for side in sides])


@given(st.integers(3, 25), st.integers(3, 25), st.integers(1, 12), st.integers(0, 99))
def test_held_out_positions_are_those_of_refitting_without_each_cell(n_first, n_second, n_axes, seed):
    side = np.repeat([0, 1], [n_first, n_second])
    points = (np.random.default_rng(seed).normal(size=(len(side), n_axes)) + 2 * side[:, None]).astype(np.float32)
    weights = 1 / (np.bincount(side)[side] + n_axes)
    weights /= weights.sum()

    def fit(kept):
        means = np.array([points[kept & (side == group)].mean(axis=0) for group in (0, 1)])
        residuals = (points - means[side])[kept]
        return means, (weights[kept, None] * residuals).T @ residuals

    ridge = (1 + n_axes * weights @ weights) * np.trace(fit(side >= 0)[1]) / n_axes * np.eye(n_axes)
    expected = []
    for cell in range(len(side)):
        means, covariance = fit(np.arange(len(side)) != cell)
        direction = np.linalg.solve(covariance + ridge, means[1] - means[0])
        expected.append((points[cell] - means.mean(axis=0)) @ direction / np.sqrt(direction @ (means[1] - means[0])))
    np.testing.assert_allclose(held_out_positions(points, n_first, 1.0), expected, rtol=5e-3, atol=5e-3)


@pytest.mark.parametrize("share", [0.5, 0.1, 0.005])
def test_the_null_is_that_of_a_simulated_cut(share):
    cloud = np.sort(np.random.default_rng(0).normal(size=400_000))
    n_first = int(share * len(cloud))
    left_of_normal = stats.mstats.winsorize(cloud.copy(), (0.2, 0.2)).var()
    sides = [stats.mstats.winsorize(side.copy(), (0.2, 0.2)) for side in np.split(cloud, [n_first])]
    spread = np.sqrt(np.mean([side.var() for side in sides]) / left_of_normal)
    assert cut_normal_separation(share) == pytest.approx((sides[1].mean() - sides[0].mean()) / spread, rel=0.02)


def test_the_separation_of_two_normal_clouds_is_their_distance_despite_strays():
    positions = np.random.default_rng(0).normal(size=8_000) + np.repeat([0, 5], 4_000)
    positions[:40] = 50
    start, end, spread = centres_and_spread(positions, 4_000)
    assert (end - start) / spread == pytest.approx(5, rel=0.04)


@given(st.integers(0, 999), st.sampled_from([2, 8, 40]), st.sampled_from([0.5, 0.1, 0.01]), st.sampled_from([1, 10]))
def test_no_cut_through_a_normal_cloud_is_earned(seed, n_axes, share, length):
    points = np.random.default_rng(seed).normal(size=(1_000, n_axes))
    points[:, 0] *= length
    assert split_of(points, points[:, 0] > np.quantile(points[:, 0], 1 - share)).margin < 0


def test_a_difference_that_depth_explains_is_not_earned():
    rng = np.random.default_rng(0)
    is_deep = np.arange(2_000) >= 1_000
    log_depth = 6 + 2 * is_deep + 0.3 * rng.normal(size=2_000)
    by_depth, by_type = rng.normal(size=(2, 2_000, 10))
    by_depth[:, 0] += 5 * log_depth
    by_type[:, 0] += 10 * is_deep
    assert split_of(by_depth, is_deep).margin > 0
    assert split_of(by_depth, is_deep, np.exp(log_depth)).margin < 0
    assert split_of(by_type, is_deep, np.exp(log_depth)).margin > 0


def test_lacking_a_modality_sets_no_cells_apart():
    rng = np.random.default_rng(0)
    both, partial = rng.normal(size=(2, 600, 10)) + 5
    partial[300:] = 0
    first, second = np.arange(300), np.arange(300, 600)
    assert judge([Scores.of(both), Scores.of(partial)], first, second, (300, 300)).separation < 1
    assert judge([Scores.of(partial)], first, second, (300, 300)) is None


def test_the_density_between_is_that_of_the_mixture():
    rng = np.random.default_rng(0)
    first, second = np.arange(4_000), np.arange(4_000, 8_000)
    even, apart = rng.normal(size=(2, 8_000, 2))
    even[:, 0] += np.linspace(0, 30, 8_000)
    apart[second, 0] += 4
    smoothed = stats.norm(scale=np.hypot(1, 0.4))
    assert density_between([Scores.of(even)], first, second) > 0.85
    expected = 2 * smoothed.pdf(2) / (smoothed.pdf(0) + smoothed.pdf(4))
    assert density_between([Scores.of(apart)], first, second) == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize("unit_rows", [False, True])
@pytest.mark.parametrize("shape", ["ball", "heavy tails", "cigar"])
def test_one_population_is_one_cluster(shape, unit_rows):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(1_500, 20))
    points *= rng.lognormal(sigma=0.6, size=(1_500, 1)) if shape == "heavy tails" else 1
    points[:, 0] *= 6 if shape == "cigar" else 1
    labels, tree = analyse(points / (np.linalg.norm(points, axis=1, keepdims=True) if unit_rows else 1), rng)
    assert not labels.any()
    assert tree.children.shape == (0, 2)


def test_stages_of_a_lineage_are_one_population_and_a_type_is_another():
    rng = np.random.default_rng(0)
    time = rng.random((2_000, 1))
    lineage = 14 * np.exp(-(((time - np.linspace(0, 1, 6)) / 0.2) ** 2))
    points = rng.normal(size=(2_300, 20))
    points[:2_000, :6] += lineage
    points[2_000:, 6] += 20
    labels, tree = analyse(points, rng)
    np.testing.assert_array_equal(tree.populations[labels], np.arange(2_300) >= 2_000)
    assert 3 <= labels.max() + 1 <= 8
    assert tree.is_gap.tolist() == [False] * (labels.max() - 1) + [True]
    assert sorted(leaves(tree.children)[-1]) == list(range(labels.max() + 1))


def test_types_of_very_unequal_sizes_are_found():
    rng = np.random.default_rng(0)
    types = np.repeat(np.arange(4), [2_000, 600, 40, 5])
    labels, tree = analyse(rng.normal(size=(len(types), 20)) + 12 * np.eye(20)[types], rng)
    np.testing.assert_array_equal(labels, types)
    assert tree.is_gap.all()


def test_a_cluster_that_joins_two_homes_is_divided():
    labels = np.array([0, 0, 0, 0, 0, 1, 1, 1])
    homes = np.array([4, 4, 7, 7, -1, 7, 9, 9])
    points = np.array([[0], [0], [5], [5], [4], [9], [9], [9]], dtype=np.float32)
    np.testing.assert_array_equal(kept_apart(labels, homes, points), [2, 2, 3, 3, 3, 1, 1, 1])


def test_a_few_cells_of_another_cluster_are_no_home():
    homes = homes_in(np.repeat([0, 1, 2], 100), np.arange(300) < 205)
    np.testing.assert_array_equal(homes, np.repeat([0, 1, -1], [100, 100, 5]))


def test_a_slight_split_that_follows_the_batches_is_not_earned():
    side = np.repeat([0, 1], 500)
    points = np.random.default_rng(0).normal(size=(1_000, 10)) + 5 * np.eye(10)[0] * side[:, None]

    def margin(batches):
        scores = replace(Scores.of(points), batches=batches)
        return judge([scores], np.arange(500), np.arange(500, 1_000), (500, 500)).margin

    assert margin(side) < 0 < margin(np.arange(1_000) % 2)
