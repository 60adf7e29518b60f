import numpy as np
import pytest
from helpers import label_error, neighbours_in, saved_and_read
from hypothesis import given
from hypothesis import strategies as st

import cellfathom as cf
from cellfathom.core.reduce import batches as harmony


def planted(n_cells=3_000, n_batches=3, shift=1.0):
    """Six types, each of which every batch shifts in another direction."""
    rng = np.random.default_rng(0)
    types, batches = rng.integers(6, size=n_cells), rng.integers(n_batches, size=n_cells)
    clean = 2 * rng.normal(size=(6, 20))[types] + 0.5 * rng.normal(size=(n_cells, 20))
    shifted = clean + 0.5 * shift * rng.normal(size=(6, n_batches, 20))[types, batches]
    return shifted.astype(np.float32), types, batches


def from_other_batches(points, batches):
    return np.mean(batches[neighbours_in(points)] != batches[:, None])


def test_batches_mix_and_types_stay_apart():
    points, types, batches = planted()
    corrected = harmony.harmonise(points, batches, 0)
    assert from_other_batches(points, batches) < 0.1
    assert from_other_batches(corrected, batches) > 0.9 * 2 / 3
    assert label_error(corrected, types) == 0


def test_without_a_batch_effect_cells_barely_move():
    points, _, batches = planted(shift=0)
    assert np.std(harmony.harmonise(points, batches, 0) - points) < 0.2 * 0.5


def test_a_type_that_one_batch_lacks_is_kept():
    points, types, batches = planted(n_batches=2)
    kept = (types != 0) | (batches == 0)
    assert label_error(harmony.harmonise(points[kept], batches[kept], 0), types[kept]) == 0


def test_unmeasured_cells_stay_zero_and_tiny_batches_are_no_harm():
    points, _, batches = planted(40)
    points[:5], batches[0], batches[-1] = 0, 7, 9
    points[10:30] = points[10]
    corrected = harmony.harmonise(points, batches, 0)
    assert np.isfinite(corrected).all()
    assert list(corrected.any(axis=1)) == [False] * 5 + [True] * 35
    np.testing.assert_array_equal(harmony.harmonise(points, np.zeros(40, int), 0), points)


def test_any_number_of_threads_gives_the_same_bits(monkeypatch):
    monkeypatch.setattr(harmony, "_CELLS_AT_ONCE", 100)
    points, _, batches = planted(1_000)
    results = []
    for n_threads in (1, 3):
        with cf.settings.override(n_threads=n_threads):
            results.append(harmony.harmonise(points, batches, 0))
    np.testing.assert_array_equal(*results)


@given(st.integers(0, 1_000), st.integers(2, 5))
def test_the_closed_form_solves_the_ridge_regression(seed, n_batches):
    rng = np.random.default_rng(seed)
    points, weights, ridge = rng.normal(size=(50, 3)), rng.random(50), rng.random(n_batches) + 0.1
    members = np.eye(n_batches)[rng.integers(n_batches, size=50)]
    design = np.c_[np.ones(50), members]
    expected = np.linalg.solve(design.T * weights @ design + np.diag([0, *ridge]), design.T * weights @ points)
    moments = (weights @ members)[:, None], (members.T * weights @ points)[:, None]
    intercepts, shifts = harmony.ridge_shifts(*moments, ridge[:, None])
    np.testing.assert_allclose(np.vstack([intercepts, shifts[:, 0]]), expected, atol=1e-9)


def test_scaling_reaches_the_fixed_point_of_the_diversity_penalty():
    rng = np.random.default_rng(0)
    affinities = [rng.random((n, 4), dtype=np.float32) ** 4 * rng.random(4, dtype=np.float32) for n in (100, 300)]
    pieces = [harmony._Piece(batch, np.empty(0)) for batch in range(2)]
    penalties = np.ones((2, 4))
    for _ in range(100):
        penalties = harmony._rescaled(penalties, affinities, pieces, np.array([100, 300]))
    weighted = [part * penalty for part, penalty in zip(affinities, penalties, strict=True)]
    observed = np.array([(part / part.sum(axis=1, keepdims=True)).sum(axis=0) for part in weighted])
    expected = np.outer([0.25, 0.75], observed.sum(axis=0))
    assert penalties == pytest.approx(((2 * expected + 1) / (observed + expected + 1)) ** harmony.THETA, rel=1e-4)


@pytest.fixture
def study():
    data = cf.datasets.simulate(600, n_genes=200, n_peaks=300, n_batches=4, rng=1)
    data.obs["site"], data.obs["day"] = np.divmod(data.obs["batch"].cat.codes, 2)
    return data


def test_several_columns_make_one_batch_of_each_combination(study, tmp_path):
    expected = cf.run(study, batch_key="batch", copy=True)
    cf.run(study, batch_key=["site", "day"])
    study = saved_and_read(study, tmp_path)
    for data in (study, expected):
        cf.tl.drill_down(data, ["L0", "L1"], groupby="lineage")
    for slot in ("X_integrated", "drill"):
        np.testing.assert_array_equal(study.obsm[slot], expected.obsm[slot])
    study.obs["day"] = study.obs["day"].to_numpy()[::-1]
    with pytest.raises(ValueError, match=r"stale.*obs\['day'\]"):
        cf.tl.cluster(study)


def test_links_honour_the_batches_of_the_analysis(study):
    study["rna"].var["interval"] = [f"chr1:{1_000 * i}-{1_000 * i + 1}" for i in range(200)]

    def scores(**options):
        return cf.get.links(cf.tl.links(study, window=1_000, copy=True, **options), fdr=1)["z"]

    plain, corrected = scores(), scores(batch_key="batch")
    cf.pp.reduce(study, batch_key=["site", "day"])
    np.testing.assert_array_equal(scores(), corrected)
    np.testing.assert_array_equal(scores(batch_key=[]), plain)
    assert not np.array_equal(plain, corrected)
