from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from .. import store
from ..core import checks
from ..store.results.shapley import Shapley

if TYPE_CHECKING:
    import shap


def shapley(
    data: store.Data, group: str, *, by: Literal["feature", "modality"] = "feature", key: str = "shapley"
) -> shap.Explanation:
    """One group's result of `tl.shapley`, in the form that shap's own plots take.

    Parameters
    ----------
    data
        An AnnData or a MuData, after `tl.shapley`.
    group
        The group.
    by
        `"feature"` gives the group's most telling features, largest mean value first, and then one remainder for each
        modality, such as `"other rna features"`. `"modality"` sums those to one column for each modality.
    key
        The `key_added` of `tl.shapley`.

    Returns
    -------
    Cells by features. `base_values` plus a row of `values` is that cell's closeness to its group. `data` holds the
    log-normalised values, with NaN for sums and for what was not measured, and `instance_names` the barcodes.

    Examples
    --------
    >>> mdata = cf.datasets.simulate(500)
    >>> cf.tl.shapley(mdata, "lineage", n_cells=20)
    >>> cf.get.shapley(mdata, "L0").shape
    (20, 102)
    >>> cf.get.shapley(mdata, "L0", by="modality").feature_names
    ['rna', 'atac']
    """
    checks.one_of("by", by, ("feature", "modality"))
    cells, values, shown = Shapley.of(data, key).of_group(group, by)

    import shap

    return shap.Explanation(
        values.to_numpy(copy=True),
        base_values=cells["base_value"].to_numpy(copy=True),
        data=shown.to_numpy(copy=True),
        feature_names=list(values.columns),
        instance_names=list(values.index),
    )
