"""Scores and containers that many tests use. They rest on scikit-learn, not on the code under test."""

import warnings

import anndata
import mudata
import numpy as np
import pandas as pd
from scipy import stats
from sklearn.neighbors import NearestNeighbors

import cellfathom as cf


def neighbours_in(points, k=15):
    return NearestNeighbors(n_neighbors=k).fit(points).kneighbors(return_distance=False)


def outvoted(points, labels):
    """Whether each cell's 15 nearest neighbours mostly have another label."""
    codes = pd.factorize(np.asarray(labels))[0]
    return stats.mode(codes[neighbours_in(points)], axis=1).mode != codes


def label_error(points, labels):
    """The share of cells that are outvoted, averaged over the labels."""
    return pd.Series(outvoted(points, labels)).groupby(np.asarray(labels)).mean().mean()


def joined(**mods):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return mudata.MuData(mods)


def saved_and_read(data, folder, suffix=None):
    path = folder / f"saved.{suffix or ('h5ad' if isinstance(data, anndata.AnnData) else 'h5mu')}"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        data.write_zarr(path) if suffix == "zarr" else data.write(path)
    return cf.read(path)
