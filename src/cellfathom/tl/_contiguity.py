from __future__ import annotations

import warnings

import numpy as np

from .. import store
from ..core import checks
from ..core.ordination.contiguity import (
    GraphNeighbourhoods,
    GroupNeighbourhoods,
    Neighbourhoods,
    analyse,
    describe_features,
)
from ..core.parallel import repeatable
from ..store.results.sheets import StoredSom
from ._sheets import check_points

_FEWEST_CELLS_PER_AXIS = 5


@repeatable
def contiguity(
    data: store.Data,
    *,
    use_rep: str = "X_integrated",
    groupby: str | None = None,
    neighbors_key: str | None = None,
    som_key: str | None = None,
    n_components: int = 5,
    with_features: bool = True,
    layer: store.PerModality[str] = None,
    key_added: str | None = None,
    copy: bool = False,
) -> store.Data | None:
    """Find the linear view in which neighbours stay closest, and the features that follow it.

    An axis's or a feature's contiguity ratio is its variance among neighbours over its whole variance: near 0 if it
    follows the graph, and about 1 or a little more if it ignores it. Neighbours are those of the integrated graph,
    unless one of `groupby`, `neighbors_key` and `som_key` is given.

    Parameters
    ----------
    data
        An AnnData or a MuData.
    use_rep
        The entry of `obsm` (or `"X"`) whose columns the axes combine.
    groupby
        Neighbours are cells with the same label in this column of `obs`, which gives Fisher's discriminant analysis.
        Unlabelled cells are placed on the axes without shaping them.
    neighbors_key
        Neighbours are those of this graph: ours, or any in scanpy's format, such as a spatial one.
    som_key
        Neighbours are cells in the same or touching nodes of this result of `tl.som`, such as `"som"`.
    n_components
        The most axes to keep.
    with_features
        Also give every feature of every modality its ratio and loadings. False leaves the counts unread.
    layer
        The layer to read, or a mapping from modality to layer. By default the one that earlier steps read, or else X.
        Counts are log-normalised.
    key_added
        Write to `obsm[key_added]`, `var["<key_added>_ratio"]` and so on.
    copy
        Return a copy instead of writing to `data`.

    Returns
    -------
    `obsm["X_contiguity"]`, with variance 1 on each axis, and `uns["contiguity"]`: the `eigenvalues`, which are the
    ratios of all axes, rising, and the `centre` and `axes` that place further cells, as `(points - centre) @ axes`.
    In each modality, `var["contiguity_ratio"]` and `varm["contiguity_loadings"]`, each feature's correlation with each
    axis. Both are NaN for a constant feature.

    Examples
    --------
    >>> from anndata import AnnData
    >>> from sklearn.datasets import load_iris
    >>> iris = AnnData(load_iris().data)
    >>> iris.obs["species"] = load_iris().target
    >>> cf.tl.contiguity(iris, use_rep="X", groupby="species")
    >>> iris.uns["contiguity"]["eigenvalues"].round(4).tolist()
    [0.0301, 0.778, 1.0, 1.0]
    """
    data = data.copy() if copy else data
    checks.whole("n_components", n_components)
    keys, mods = store.Keys.claim(data, key_added, "contiguity", "tl.contiguity"), store.modalities(data)
    layers = store.Defaults.behind_embedding(data, use_rep).layers(layer, mods)
    provenance = store.Provenance(data)
    points = provenance.embedding(use_rep)
    source, neighbourhoods = _neighbourhoods(provenance, groupby, neighbors_key, som_key)
    n_linked = len(neighbourhoods.rows)
    if n_linked < checks.FEWEST_CELLS:
        raise ValueError(f"Only {n_linked} cells have a label or a neighbour, and {checks.FEWEST_CELLS} are needed.")
    check_points(points[neighbourhoods.rows], use_rep)
    if n_linked < _FEWEST_CELLS_PER_AXIS * points.shape[1]:
        warnings.warn(
            f"With {n_linked:,} cells in {points.shape[1]:,} dimensions, some axes follow any graph by chance. "
            "Give `use_rep` fewer columns.",
            stacklevel=3,
        )

    view = analyse(points, neighbourhoods)
    scores = view.scores(points, n_components)
    values = provenance.nonzero_values(mods if with_features else [], layers)
    described = {
        mod.name: describe_features(values[mod.name], neighbourhoods.among(mod.rows), scores[mod.rows])
        for mod in mods
        if mod.name in values
    }

    data.obsm[keys.obsm] = scores
    for mod in store.modalities(data):
        if mod.name in described:
            ratios, loadings = (part.astype(np.float32) for part in described[mod.name])
            mod.adata.var[keys.part("ratio")], mod.adata.varm[keys.part("loadings")] = ratios, loadings
        elif keys.part("loadings") in mod.adata.varm:  # they describe the result that this one replaces
            del mod.adata.varm[keys.part("loadings")]
            mod.adata.var = mod.adata.var.drop(columns=keys.part("ratio"), errors="ignore")
    data.uns[keys.uns] = provenance.record(
        "tl.contiguity",
        {"use_rep": use_rep, **source},
        obsm=[keys.obsm],
        eigenvalues=view.ratios,
        centre=view.centre,
        axes=view.axes[:, :n_components],
    )
    return data if copy else None


def _neighbourhoods(
    provenance: store.Provenance, groupby: str | None, neighbors_key: str | None, som_key: str | None
) -> tuple[dict[str, str], Neighbourhoods]:
    """Who is whose neighbour, and the parameter that said so."""
    if sum(given is not None for given in (groupby, neighbors_key, som_key)) > 1:
        raise ValueError("Give only one of `groupby`, `neighbors_key` and `som_key`.")
    if som_key is not None:
        found = StoredSom.of(provenance.data, som_key)
        provenance.result(found.entry, any_cells=True)
        return {"som_key": som_key}, GroupNeighbourhoods.of(found.owners, found.grid.adjacency())
    if groupby is None:
        neighbors_key = neighbors_key or "integrated"
        return {"neighbors_key": neighbors_key}, GraphNeighbourhoods.of(provenance.graph(neighbors_key)[0])
    groups = provenance.labels(groupby)
    n_groups, n_labelled = len(groups.categories), np.count_nonzero(groups.codes >= 0)
    if not 1 < n_groups < n_labelled:
        raise ValueError(
            f"obs[{groupby!r}] puts {n_labelled:,} cells in {n_groups:,} groups. "
            "Name a column with at least two groups, and with several cells in a group."
        )
    return {"groupby": groupby}, GroupNeighbourhoods.of(groups.codes.astype(np.int64))
