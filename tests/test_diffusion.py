"""The walk, its entropy, local low rank and the published operator, against dense algebra."""

import anndata
import numpy as np
import pytest
from helpers import joined, label_error
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, spatial, stats

import cellfathom as cf
from cellfathom.core.graph.neighbors import nearest
from cellfathom.core.graph.walk import Walk, affinities, connectivities
from cellfathom.core.integrate import entropy, published
from cellfathom.core.integrate.views import View, walk_on
from cellfathom.core.linalg import top_eigenpairs


def blobs(n, width, seed=0, apart=4):
    rng = np.random.default_rng(seed)
    return (apart * rng.normal(size=(4, width))[np.arange(n) % 4] + rng.normal(size=(n, width))).astype(np.float32)


def as_anndata(points):
    return anndata.AnnData(np.zeros((len(points), 1)), obsm={"X_reduced": points})


@given(st.integers(2, 60), st.integers(0, 4), st.integers(0, 99))
def test_walk_equals_matrix_power(n, t, seed):
    kernel = sparse.random_array((n, n), density=0.2, random_state=seed, format="csr")
    dense = kernel.toarray() + np.diag(kernel.sum(axis=1) == 0)
    power, values = np.linalg.matrix_power(dense / dense.sum(axis=1, keepdims=True), t), blobs(n, 3)
    np.testing.assert_allclose(Walk.on(kernel).apply(values, t), power @ values, atol=1e-4)
    np.testing.assert_allclose(Walk.on(kernel).visits(t), power.sum(axis=0), atol=1e-4)


def test_affinities_are_calibrated_as_umaps():
    distances = nearest(blobs(500, 10), 15).to_csr()
    directed = affinities(distances).toarray()
    np.testing.assert_allclose(directed.sum(axis=1), 4, atol=0.01)
    np.testing.assert_allclose(directed.max(axis=1), 1)
    np.testing.assert_allclose(
        connectivities(distances).toarray(), directed + directed.T - directed * directed.T, atol=1e-6
    )


@given(st.integers(1, 120), st.integers(1, 8), st.integers(0, 99))
def test_block_lanczos_equals_dense_eigenvalues(size, k, seed):
    rng = np.random.default_rng(seed)
    turn, values = np.linalg.qr(rng.normal(size=(size, size)))[0], 0.6 ** np.arange(size)
    matrix = (turn * values @ turn.T).astype(np.float32)
    found, vectors = top_eigenpairs(lambda v: matrix @ v, size, k, rng, passes=10)
    np.testing.assert_allclose(found, values[:k], rtol=1e-3)
    np.testing.assert_allclose(matrix @ vectors, vectors * found, atol=2e-3)


def test_knee_of_the_published_example():
    assert entropy.knee(np.exp(-np.arange(20) / 10)) == 8


@pytest.mark.parametrize(("n", "apart"), [(200, 1), (1_200, 0.6), (1_200, 4)])
def test_entropy_equals_that_of_dense_eigenvalues(n, apart):
    walk = walk_on(blobs(n, 8, apart=apart))
    values = np.abs(np.linalg.eigvals(walk.steps.toarray().astype(float)))
    expected = np.array([stats.entropy(values**t) for t in range(1, 101)])
    found = entropy.spectral_entropy(walk, np.random.default_rng(0))
    np.testing.assert_allclose(found, expected, atol=0.12)
    assert abs(entropy.knee(found) - entropy.knee(expected)) <= 1


def test_entropy_levels_off_at_the_number_of_clusters():
    adata = as_anndata(blobs(800, 20))
    cf.tl.spectral_entropy(adata)
    assert adata.uns["spectral_entropy"]["entropy"]["rna"][-1] == pytest.approx(np.log(4), abs=0.01)


@pytest.mark.parametrize("noise", [0.02, 0.15])
def test_local_low_rank_finds_planted_planes_at_any_noise(noise):
    rng = np.random.default_rng(0)
    planes = [rng.normal(size=(300, 2)) @ rng.normal(size=(2, 30)) / 3 + 5 * rng.normal(size=30) for _ in range(4)]
    clean = np.vstack(planes).astype(np.float32)
    adata = as_anndata(clean + np.float32(noise) * rng.standard_normal(clean.shape, dtype=np.float32))
    cf.tl.local_low_rank(adata)
    assert np.mean((adata.obsm["X_low_rank"] - clean) ** 2) < 0.2 * noise**2
    assert adata.obs["low_rank_rank"].median() == pytest.approx(2, abs=0.7)


def dense_walk(points):
    distances = spatial.distance.cdist(points, points)
    kernel = np.exp(-((distances / np.sort(distances, axis=1)[:, [5]]) ** 40))
    kernel[kernel < 1e-4] = 0
    return (kernel + kernel.T) / (kernel + kernel.T).sum(axis=1, keepdims=True)


def test_published_kernel_equals_the_dense_one():
    points = blobs(200, 4)
    np.testing.assert_allclose(
        Walk.on(published.adaptive_kernel(points)).steps.toarray(), dense_walk(points), atol=1e-4
    )


@pytest.mark.parametrize("method", ["product", "alternating"])
def test_published_operator_equals_dense_algebra(method):
    points = {"second": blobs(240, 6, 1, apart=1), "first": blobs(240, 30, 2, apart=0.3)}
    mdata = joined(**{name: as_anndata(own) for name, own in points.items()})
    cf.tl.integrate(mdata, method=method)
    table = mdata.uns["integrated"]["modalities"]
    factors = [mdata.obsp[f"integrated_{name}_walk"].toarray().astype(float) for name in points]
    if method == "alternating":
        np.testing.assert_allclose(factors, [dense_walk(own) for own in points.values()], atol=2e-3)
    expected = np.ceil(table["time"] / table["time"].min()) if method == "product" else [1, 1]
    np.testing.assert_array_equal(table["exponent"], expected)
    joint = np.linalg.multi_dot([np.linalg.matrix_power(p, e) for p, e in zip(factors, table["exponent"], strict=True)])
    potential = -np.log(np.linalg.matrix_power(joint, 3) + 1e-7)
    assert np.corrcoef(*map(spatial.distance.pdist, (potential, mdata.obsm["X_integrated"])))[0, 1] > 0.999


def test_product_applies_the_last_modality_first():
    views = [View(blobs(120, 5, seed), np.ones(120, bool)) for seed in (1, 2)]
    operator = published.product(views, np.random.default_rng(0))
    first, second = (
        np.linalg.matrix_power(w.steps.toarray(), e) for w, e in zip(operator.walks, operator.exponents, strict=True)
    )
    np.testing.assert_allclose(operator.apply(np.eye(120)), first @ second, atol=1e-5)


def test_potential_unrolls_a_noisy_spiral():
    rng = np.random.default_rng(0)
    time = rng.uniform(2, 11, 2_000)
    spiral = np.column_stack([time * np.cos(time), time * np.sin(time), np.zeros((2_000, 6))])
    adata = as_anndata((spiral + 0.3 * rng.normal(size=spiral.shape)).astype(np.float32))
    cf.tl.potential(adata, use_rep="X_reduced")
    assert cf.metrics.neighborhood_preservation(time[:, None], adata.obsm["X_potential"], n_neighbors=200) > 0.8


def test_potential_keeps_separate_types_apart(analysed):
    cf.tl.potential(analysed)
    assert label_error(analysed.obsm["X_potential"], analysed.obs["lineage"]) < 0.02
