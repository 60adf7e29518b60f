"""Topic forests and the directions of an embedding, to and from their slots."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ...core.trajectory.directions import Directions
from ...core.trajectory.forest import Forest
from ..annotations import required_column, write_obs
from ..containers import Data, Modality, modalities
from ..provenance import Provenance
from ..resolver import Result, required, stored
from ..slots import Keys, embedding, maker
from .hierarchy import scattered

N_ARROWS = 100
"""The features of each modality that the table in `uns` lists for each of the two kinds of trend."""


def times(data: Data, key: str) -> np.ndarray:
    """A column as numbers: numbers themselves, dates in days, or the steps of an ordered categorical."""
    values = required_column(data, key, "time_key")
    if values.dtype.kind in "mM":
        return ((values - values.min()) / pd.Timedelta(days=1)).to_numpy(dtype=np.float64, na_value=np.nan)
    numbers = pd.to_numeric(values.astype(object), errors="coerce")
    unread = values[numbers.isna() & values.notna()]
    if unread.empty:
        return numbers.to_numpy(dtype=np.float64, na_value=np.nan)
    if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered:
        return np.where(values.notna(), values.cat.codes, np.nan)
    raise ValueError(
        f"`time_key` is {key!r}, whose labels (such as {unread.iloc[0]!r}) have no known order. Give numbers, or "
        f"set obs[{key!r}] = pd.Categorical(obs[{key!r}], categories=[first, second, ...], ordered=True)."
    )


def write_forest(
    provenance: Provenance,
    keys: Keys,
    cells: np.ndarray,
    forest: Forest,
    layout: np.ndarray,
    params: dict[str, Any],
    **contents: Any,
) -> None:
    """Write a forest whose items are these rows. Links are in `obsp`, which follows any subsetting or reordering."""
    data = provenance.data
    n, children = len(data.obs_names), np.flatnonzero(forest.parents >= 0)
    ends = cells[children], cells[forest.parents[children]]
    data.obsp[keys.part("parents")] = sparse.csr_matrix((np.ones(len(children), np.float32), ends), shape=(n, n))
    data.obsm[keys.obsm] = scattered(layout, cells, n)
    _, trees, sizes = np.unique(forest.root, return_inverse=True, return_counts=True)
    by_size = np.argsort(np.argsort(-sizes, kind="stable"))
    for name, values in {"depth": forest.depth, "tree": by_size[trees]}.items():
        write_obs(data, keys.part(name), pd.Series(values, cells, dtype="Int32").reindex(range(n)).array)
    columns = [keys.part("depth"), keys.part("tree")]
    data.uns[keys.uns] = provenance.record("tl.topic_forest", params, obs=columns, obsm=[keys.obsm], **contents)


def read_forest(data: Data, key: str | None) -> tuple[Result, np.ndarray, np.ndarray]:
    """The entry, the layout, and the rows of each link's child and parent, among the cells that are left."""
    keys = Keys.of(data, key, "forest")
    entry = required(data, keys.uns, "tl.topic_forest").drawable()
    return entry, np.asarray(data.obsm[keys.obsm]), np.column_stack(data.obsp[keys.part("parents")].nonzero())


def forest_key(data: Data, basis: str) -> str | None:
    """The key of the forest that an embedding is the layout of, if any."""
    return next((key for key in (basis, basis.removeprefix("X_")) if maker(data, key) == "tl.topic_forest"), None)


def plane_and_centre(data: Data, basis: str) -> tuple[np.ndarray, np.ndarray]:
    """An embedding's first two axes, and the point that radii are measured from: a forest's origin, or the mean."""
    if basis.removeprefix("X_") == "forest" and "forest" not in data.obsm:
        required(data, "forest", "tl.topic_forest")
    layout = embedding(data, basis, "basis", partial=True)[:, :2].astype(np.float64)
    if layout.shape[1] < 2 or np.isnan(layout).all():
        raise ValueError(f"{basis!r} does not place any cell in a plane. Name an embedding of two or more dimensions.")
    return layout, np.zeros(2) if forest_key(data, basis) else np.nanmean(layout, axis=0)


def _table(mod: Modality, found: Directions) -> pd.DataFrame:
    (x, y), names = found.arrow.T, np.array(mod.adata.var_names, dtype=object)
    return pd.DataFrame(
        {"mod": mod.name, "feature": names, "x": x, "y": y, "r": np.hypot(x, y), "radial": found.radial[:, 0]}
    )


def write_directions(
    provenance: Provenance, key: str, found: Sequence[tuple[Modality, Directions]], params: dict[str, Any]
) -> None:
    """Write every feature's numbers to its modality's `varm`, and the strongest to one table in `uns`."""
    tables = []
    for mod, own in found:
        for name, values in own._asdict().items():
            mod.adata.varm[f"{key}_{name}"] = values
        table = _table(mod, own)
        tables.append(
            table.loc[table["r"].nlargest(N_ARROWS).index.union(table["radial"].abs().nlargest(N_ARROWS).index)]
        )
    arrows = pd.concat(tables).sort_values("r", ascending=False, kind="stable", ignore_index=True)
    mods = np.array([mod.name for mod, _ in found], dtype=object)
    provenance.data.uns[key] = provenance.record("tl.directions", params, arrows=arrows, mods=mods)


def read_directions(data: Data, key: str | None) -> tuple[str, np.ndarray, np.ndarray, pd.DataFrame]:
    """The basis, its layout and centre, and a row for every feature, unless the cells or the layout have changed."""
    key = Keys.of(data, key, "directions").uns
    entry = stored(data, key, "tl.directions")
    layout, centre = plane_and_centre(data, basis := entry["params"]["basis"])
    tables = [
        _table(mod, Directions(*(np.asarray(mod.adata.varm[f"{key}_{name}"]) for name in Directions._fields)))
        for mod in modalities(data)
        if mod.name in list(entry["mods"])
    ]
    return basis, layout, centre, pd.concat(tables)
