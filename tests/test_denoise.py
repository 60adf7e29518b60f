import anndata
import numpy as np
import pytest
from helpers import joined

import cellfathom as cf


def fitted(values):
    data = anndata.AnnData(values.astype(np.float32)) if isinstance(values, np.ndarray) else values
    cf.pp.reduce(data)
    cf.tl.integrate(data)
    cf.tl.denoise(data)
    return data


def everything(adata):
    return cf.get.denoised(adata, adata.var_names).to_numpy()


def planted(n=1_200):
    rng = np.random.default_rng(0)
    types, time = rng.integers(4, size=n), rng.uniform(-1, 1, (n, 1))
    rates = np.exp(0.6 * rng.normal(size=(4, 300))[types] + 0.5 * time * rng.normal(size=300))
    return rates / rates.sum(axis=1, keepdims=True), rng.lognormal(5.5, 0.4, (n, 1)), rng


def error(estimate, shares):
    return np.mean((np.sqrt(estimate / estimate.sum(axis=1, keepdims=True)) - np.sqrt(shares)) ** 2)


@pytest.mark.parametrize("stored", ["counts", "paired", "amplified", "logged"])
def test_it_comes_far_closer_to_the_true_rates(stored):
    shares, depths, rng = planted()
    molecules = rng.poisson(shares * depths)
    values = {
        "counts": molecules,
        "paired": 2 * molecules,
        "amplified": molecules + rng.poisson(3 * molecules),
        "logged": np.log1p(molecules / molecules.sum(axis=1, keepdims=True) * 1e4),
    }[stored]
    assert error(everything(fitted(values)), shares) < 0.06 * error(molecules, shares)


@pytest.mark.parametrize("n_cells", [200, 1_500])
def test_it_invents_no_correlations_in_noise(n_cells):
    rng = np.random.default_rng(0)
    raw = rng.poisson(rng.lognormal(size=200) * rng.lognormal(sigma=0.3, size=(n_cells, 1)))

    def typical_correlation(values):
        return np.median(np.abs(np.corrcoef(values.T)[np.triu_indices(200, 1)]))

    assert typical_correlation(everything(fitted(raw))) < 1.3 * typical_correlation(
        raw / raw.sum(axis=1, keepdims=True)
    )


def test_a_cell_that_lacks_the_modality_gets_its_neighbours_values():
    shares, depths, rng = planted()
    halves = [anndata.AnnData(rng.poisson(shares * depths).astype("f4")) for _ in range(2)]
    data = fitted(joined(rna=halves[0], other=halves[1][200:].copy()))
    estimate = cf.get.denoised(data, halves[1].var_names, mod="other").loc[halves[0].obs_names[:200]].to_numpy()
    assert error(estimate, shares[:200]) < 0.2 * error(np.tile(shares.mean(axis=0), (200, 1)), shares[:200])


def test_a_feature_is_the_same_whatever_else_is_asked(analysed):
    cf.tl.denoise(analysed, key_added="denoised")
    table = cf.get.denoised(analysed, ["chr1:0-500", "gene7", "rna:gene3", "gene7"])
    np.testing.assert_allclose(table.iloc[:, 1:], analysed["rna"].layers["denoised"][:, [7, 3, 7]], rtol=2e-3)
    np.testing.assert_allclose(table.iloc[:, 0], analysed["atac"].layers["denoised"][:, 0], rtol=2e-3)
    np.testing.assert_allclose(
        cf.get.denoised(analysed[::-1].copy(), "gene7")["gene7"][::-1], table.iloc[:, 1], rtol=2e-3
    )
    assert analysed["atac"].layers["denoised"].min() >= 0


def test_changed_values_or_cells_make_it_stale(analysed):
    cf.tl.denoise(analysed)
    with pytest.raises(ValueError, match="stale"):
        cf.get.denoised(analysed[:100].copy(), "gene1")
    analysed["rna"].X = analysed["rna"].X.log1p()
    with pytest.raises(ValueError, match="stale"):
        cf.get.denoised(analysed, "gene1")


def test_the_counts_layer_is_never_overwritten(analysed):
    analysed["rna"].layers["counts"] = analysed["rna"].X
    with pytest.raises(ValueError, match="very layer"):
        cf.tl.denoise(analysed, mod="rna", layer={"rna": "counts"}, key_added="counts")
