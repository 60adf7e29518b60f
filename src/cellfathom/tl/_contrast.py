from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from .. import store
from ..core.explanation import contrast as statistics
from ..core.explanation.contrast import FEWEST_IN_GROUP
from ..store.contrasts import fingerprint, write_contrast


def contrast(
    data: store.Data,
    groupby: str = "integrated_cluster",
    *,
    groups: str | Sequence[str] | None = None,
    reference: str = "rest",
    layer: store.PerModality[str] = None,
    key_added: str | None = None,
    copy: bool = False,
) -> store.Data | None:
    """Find the features that set each group apart, in every modality.

    Raw counts are normalised and logged on the fly; logged values are used as they are. Genes and proteins get Welch's
    t. Peaks get a test that allows for depth. The p-values treat cells as independent, and clusters come from the same
    data, so they rank features and prove nothing.

    Cells without a label, or without counts in a modality, take no part. Groups of fewer than three are skipped.

    Parameters
    ----------
    data
        An AnnData or a MuData. No earlier step is needed.
    groupby
        The column of `obs` that holds the groups.
    groups
        The groups to contrast. By default all.
    reference
        `"rest"`, another group, or `"closest"`: for each feature the rival group that it stands out from least, which
        finds what is unique to a group.
    layer
        The layer to read instead of X, or a mapping from modality to layer.
    key_added
        Write to `uns[key_added]` and `varm["<key_added>_t"]` and so on.
    copy
        Return a copy instead of writing to `data`.

    Returns
    -------
    In each modality, every statistic as features by groups in `varm`, and the top 100 markers in scanpy's format in
    `uns["contrast"]`. Read them with `get.contrast`.

    Examples
    --------
    >>> mdata = cf.datasets.simulate(500)
    >>> cf.tl.contrast(mdata, "lineage")
    >>> mdata["rna"].varm["contrast_auc"].shape
    (2000, 5)
    """
    data = data.copy() if copy else data
    mods, key = store.modalities(data), store.Keys.of(data, key_added, "contrast").uns
    layers, grouping = store.per_modality(layer, mods, "layer"), store.labels(data, groupby)
    names, reference = grouping.categories, str(reference)
    wanted = _positions(names, list(names) if groups is None else np.ravel(groups).tolist(), "groups")
    against = reference if reference in ("rest", "closest") else int(_positions(names, [reference], "reference")[0])

    results = []
    for mod in mods:
        values = mod.values(layers[mod.name])
        codes = np.where(values.found.n_detected > 0, grouping.codes[mod.rows], -1)
        tested, skipped = _testable(codes, names, wanted, against, mod.name)
        if values.found.scale == "scaled":
            warnings.warn(
                f"Modality {mod.name!r} has negative values, so it is scaled and has no fold changes or detection "
                "rates to speak of. For those, name a `layer` of counts or logged values.",
                stacklevel=2,
            )
        found = statistics.contrast(values, codes, tested, against)  # type: ignore[arg-type]
        method = "quasi-poisson" if statistics.tests_reads(values) else "t-test"
        params = {"groupby": groupby, "reference": reference, "method": method, "layer": layers[mod.name]}
        results.append((found, list(names[tested]), {**params, "values": values.found.scale}, skipped))

    for mod, (found, tested_names, params, skipped) in zip(mods, results, strict=True):
        sizes = fingerprint(grouping[mod.rows])
        write_contrast(
            mod, key, found, tested_names, params, skipped=np.array(skipped, dtype=object), fingerprint=sizes
        )
    store.refresh_copies(data, groupby, grouping, share=True)
    return data if copy else None


def _positions(names: pd.Index, wanted: list[str], argument: str) -> np.ndarray:
    positions = names.get_indexer(pd.Index([str(name) for name in wanted], dtype=object))
    if (positions < 0).any():
        raise KeyError(f"`{argument}` names {wanted[positions.argmin()]!r}, but the groups are {list(names)}.")
    return np.unique(positions)


def _testable(
    codes: np.ndarray, names: pd.Index, wanted: np.ndarray, against: int | str, mod: str
) -> tuple[list[int], list[str]]:
    """The groups that are large enough on both sides, and the names of the others."""
    sizes = np.bincount(codes[codes >= 0], minlength=len(names))
    if isinstance(against, int):
        others, wanted = np.full(len(names), sizes[against]), wanted[wanted != against]
    else:
        counted = sizes * (sizes >= FEWEST_IN_GROUP) if against == "closest" else sizes
        others = counted.sum() - counted
    enough = np.minimum(sizes, others)[wanted] >= FEWEST_IN_GROUP
    if not enough.any():
        raise ValueError(
            f"There is nothing to contrast in modality {mod!r}: a group and its reference each need at least "
            f"{FEWEST_IN_GROUP} cells, and the sizes are {dict(zip(names[:20], sizes.tolist(), strict=False))}."
        )
    if skipped := list(names[wanted[~enough]]):
        warnings.warn(f"Skipped in {mod!r}, for having fewer than {FEWEST_IN_GROUP} cells: {skipped}.", stacklevel=3)
    return wanted[enough].tolist(), skipped
