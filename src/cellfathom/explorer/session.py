"""What Python does for the viewer in a notebook. Masks arrive as bits, in the order of the catalogue's rows."""

from __future__ import annotations

from functools import cached_property
from itertools import count

import numpy as np
import pandas as pd

from .. import store, tl
from ..core.markers import contrast as statistics
from ..core.markers.ranking import ranking
from ..core.markers.strata import Batches
from ..steps.covariates import Adjustment
from ..store.results.annotations import earlier_names, write_names
from ..store.results.contrasts import statistics_columns
from .catalogue import Catalogue
from .explanations import N_MARKERS, Json, markers
from .features import Reader
from .packing import Packed, unpack_mask

_MOST_MATCHES = 40


class Session:
    """One widget's link to the data."""

    def __init__(
        self, data: store.Data, groupby: str | None, key_added: str, layer: store.PerModality[str], key: str | None
    ) -> None:
        self.catalogue = Catalogue(data, groupby, key)
        self.data, self.barcodes, self.last_contrast = data, data.obs_names, None
        self._reader, self._humap_key = Reader(self.catalogue.analysis, self.catalogue.rows, layer), key
        self._layer = layer
        self._column = store.Keys.of(data, key_added, "annotation").uns
        self._names_before = earlier_names(data, self._column)
        self._n_features = [mod.adata.n_vars for mod in self.catalogue.mods]

    def require_same_cells(self) -> None:
        """Refuse to go on if the object was filtered or reordered in place, since positions then mean other things."""
        mods = self.catalogue.mods
        shapes = [(len(mod.rows), n) for mod, n in zip(mods, self._n_features, strict=True)]
        if not self.data.obs_names.equals(self.barcodes) or shapes != [mod.adata.shape for mod in mods]:
            raise ValueError("The cells or features have changed since this explorer was made. Run cf.explore again.")

    def mask(self, bits: str | None) -> np.ndarray:
        """A mask in the object's order."""
        mask = np.zeros(len(self.barcodes), dtype=bool)
        if bits is not None:
            mask[self.catalogue.rows] = unpack_mask(bits, len(mask))
        return mask

    def array(self, name: str) -> Packed:
        """An array that the manifest names."""
        return self.catalogue.arrays[name]()

    def search(self, text: str) -> list[Json]:
        """Features whose names hold some text in lower case, the shortest first."""
        found = self._features[self._features["lower"].str.contains(text, regex=False)]
        best = found.loc[found["name"].str.len().nsmallest(_MOST_MATCHES).index]
        return [{"mod": mod, "name": name} for mod, name in zip(best["mod"], best["name"], strict=True)]

    def features(self, features: list[Json], denoised: bool) -> list[Packed | None]:
        """Each feature's values, or None if its name does not tell which it is."""
        found = [self._reader.find(feature["mod"], feature["name"]) for feature in features]
        known = [feature for feature in found if feature]
        packed = iter(self._reader.denoised(known) if denoised else self._reader.raw(known))
        return [feature and next(packed) for feature in found]

    def contrast(self, first: str, second: str) -> list[list[Json]]:
        """The markers of each of two sets of cells against the other, by `tl.contrast`'s tests. Nothing is stored."""
        sides, tables = np.select([self.mask(first), self.mask(second)], [0, 1], -1), []
        batch_columns = Adjustment.read(self.catalogue.analysis, None, None).batches
        for mod in self._reader.readable():
            values = self._reader.values(mod)
            codes = np.where(values.found.n_detected > 0, sides[mod.rows], -1)
            if np.bincount(codes[codes >= 0], minlength=2).min() >= statistics.FEWEST_IN_GROUP:
                batches = Batches(codes, [column.at(mod.rows) for column in batch_columns]) if batch_columns else None
                both = statistics.contrast(values, codes, [0, 1], "rest", batches)
                for side, group in enumerate(("first", "second")):
                    order = ranking(both.of(side), "specificity")
                    columns = {"mod": mod.name, "group": group, "feature": mod.adata.var_names[order]}
                    tables.append(pd.DataFrame(columns | statistics_columns(both.at(order, side))))
        if not tables:
            raise ValueError("No modality has counts for enough cells on both sides. Select more cells.")
        self.last_contrast = pd.concat(tables, ignore_index=True)
        return [markers(pd.concat([table.head(N_MARKERS) for table in tables[side::2]])) for side in (0, 1)]

    def drill_down(self, cells: str) -> Json:
        """Run `tl.drill_down` under a key that is free, and describe its map and sub-clusters."""
        data = self.data
        keys = (f"lasso_{n}" for n in count(1))
        key = next(k for k in keys if k not in data.uns and k not in data.obsm and f"{k}_cluster" not in data.obs)
        tl.drill_down(data, self.mask(cells), key_added=key, layer=self._layer, humap_key=self._humap_key)
        return {
            "embedding": self.catalogue.embedding(key, data.obsm[key]),
            "grouping": self.catalogue.grouping(f"{key}_cluster"),
        }

    def rename(self, before: list[Json], after: list[Json]) -> None:
        """Write the names that changed. A cell that loses its name gets back the one that it had at first."""
        old, new = self._painted(before), self._painted(after)
        changed, names = old != new, earlier_names(self.data, self._column)
        names[changed] = np.where(new == "", self._names_before, new)[changed]
        write_names(self.data, self._column, names)

    def _painted(self, names: list[Json]) -> np.ndarray:
        painted = np.full(len(self.barcodes), "", dtype=object)
        for naming in names:
            painted[self.mask(naming["bits"])] = naming["name"]
        return painted

    @cached_property
    def _features(self) -> pd.DataFrame:
        tables = [pd.DataFrame({"mod": mod.name, "name": mod.adata.var_names}) for mod in self._reader.readable()]
        table = pd.concat(tables or [pd.DataFrame({"mod": [], "name": []}, dtype=object)], ignore_index=True)
        return table.assign(lower=table["name"].str.lower())
