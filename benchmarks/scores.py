"""Quality scores that rest on no code under test."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import sparse, spatial, stats
from sklearn.neighbors import NearestNeighbors

NOT_A_TYPE, LEAST_TYPE_SIZE = ("Mis", "unknown", "NA"), 15


def nearest(points: np.ndarray, k: int = 15) -> np.ndarray:
    return NearestNeighbors(n_neighbors=k).fit(points).kneighbors(return_distance=False)


def graph_neighbours(distances: sparse.spmatrix, k: int = 15) -> np.ndarray:
    """Each cell's k nearest others in a scanpy `distances` matrix."""
    edges = sparse.coo_array(distances)
    table = pd.DataFrame({"cell": edges.row, "other": edges.col, "distance": edges.data}).query("cell != other")
    return table.sort_values(["cell", "distance"]).groupby("cell").head(k)["other"].to_numpy().reshape(-1, k)


def label_error(neighbours: np.ndarray, labels: pd.Series) -> float:
    """The share of cells outvoted by their neighbours, averaged over the types so that rare ones count."""
    codes = pd.factorize(labels)[0]
    known = ~labels.isin(NOT_A_TYPE).to_numpy() & (np.bincount(codes)[codes] >= LEAST_TYPE_SIZE)
    wrong = stats.mode(codes[neighbours], axis=1).mode != codes
    return float(pd.Series(wrong[known]).groupby(codes[known]).mean().mean())


def neighbourhood_preservation(data: np.ndarray, layout: np.ndarray, k: int = 30, n_queries: int = 2_000) -> float:
    """The share of a point's k nearest in the data that are among its k nearest in the layout."""
    queries = np.random.default_rng(0).permutation(len(data))[:n_queries]
    high, low = (NearestNeighbors(n_neighbors=k + 1).fit(x).kneighbors(x[queries])[1] for x in (data, layout))
    return float(np.mean([len(np.intersect1d(a, b)) - 1 for a, b in zip(high, low, strict=True)]) / k)


def distance_correlation(data: np.ndarray, layout: np.ndarray, n_points: int = 1_500) -> float:
    """Spearman's correlation of pairwise distances in the data and in the layout."""
    sample = np.random.default_rng(0).permutation(len(data))[:n_points]
    return float(stats.spearmanr(spatial.distance.pdist(data[sample]), spatial.distance.pdist(layout[sample]))[0])


def clumping(layout: np.ndarray) -> float:
    """The median density among a point's 8 nearest over that among its 120 nearest. Random points score about 1."""
    radii = spatial.KDTree(layout).query(layout, [9, 121])[0]
    return float(np.median((radii[:, 1] / radii[:, 0]) ** 2) * 8 / 120)


def largest_island(layout: np.ndarray) -> float:
    """The share of the largest piece, when points within 2.5% of the map's width are joined. For small maps only."""
    width = np.ptp(np.quantile(layout, [0.005, 0.995], axis=0), axis=0).max()
    links = NearestNeighbors(radius=0.025 * width).fit(layout).radius_neighbors_graph()
    return float(np.bincount(sparse.csgraph.connected_components(links)[1]).max() / len(layout))
