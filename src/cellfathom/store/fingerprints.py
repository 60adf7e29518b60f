"""Fingerprints of what a result was made from. Reordering the cells or saving them changes none.

A fingerprint is text, so that it survives every file format. An empty one is unknown, and matches anything.
"""

from __future__ import annotations

import base64
import json
import weakref

import numpy as np
import pandas as pd

from ..core.counts.values import Values
from ..core.hashing import mixed, row_hashes

_N_WITNESSES = 128
_VALUE_BITS = np.uint64(16)
_BARCODE_HASHES: dict[int, np.ndarray] = {}


def name_hashes(names: pd.Index) -> np.ndarray:
    """A hash of each barcode or feature name. An index cannot change, so they are kept for as long as it lives."""
    if id(names) not in _BARCODE_HASHES:
        _BARCODE_HASHES[id(names)] = pd.util.hash_array(names.to_numpy(object), categorize=False)
        weakref.finalize(names, _BARCODE_HASHES.pop, id(names))
    return _BARCODE_HASHES[id(names)]


def of_names(names: pd.Index) -> int:
    """A number that tells one set of barcodes or features from another."""
    return int(name_hashes(names).sum())


def column_hashes(column: pd.Series) -> np.ndarray:
    """A hash of each cell's value, whichever type a file gave the column."""
    column = column.infer_objects()
    if pd.api.types.is_numeric_dtype(column):
        return row_hashes(column.to_numpy(dtype=np.float32, na_value=np.nan))
    codes, values = pd.factorize(column)
    return pd.util.hash_array(np.array([*map(str, values), ""], dtype=object))[codes]


def of_cells(barcodes: pd.Index, hashes: np.ndarray, *, holds_in_subsets: bool = True) -> str:
    """The fingerprint of a value for each cell, given as its hash.

    A sum over all cells shows any change as long as the cells are the same. For later subsets, a few witnesses are
    listed one by one: 48 bits of the barcode's hash, and 16 of the value's.
    """
    cells = name_hashes(barcodes)
    n_witnesses = min(_N_WITNESSES, len(cells)) if holds_in_subsets else 0
    witnesses = np.argpartition(cells, n_witnesses - 1)[:n_witnesses]
    listed = np.sort(_witness_codes(cells[witnesses], hashes[witnesses])).astype("<u8")
    return json.dumps(
        {
            "n_cells": len(cells),
            "barcodes": of_names(barcodes),
            "values": int(hashes.sum()),
            "pairs": int(mixed(cells ^ hashes).sum()),
            "witnesses": base64.b64encode(listed.tobytes()).decode(),
        }
    )


def cells_match(fingerprint: str, barcodes: pd.Index, hashes: np.ndarray) -> bool:
    """Whether the cells that are left still have the values that `of_cells` saw."""
    before, cells = json.loads(fingerprint), name_hashes(barcodes)
    if before["barcodes"] == of_names(barcodes):
        return before["pairs"] == int(mixed(cells ^ hashes).sum())
    if before["n_cells"] == len(cells):  # the barcodes were renamed
        return before["values"] == int(hashes.sum())
    witnesses = np.frombuffer(base64.b64decode(before["witnesses"]), dtype="<u8")
    codes = _witness_codes(cells, hashes)
    remaining = np.isin(witnesses >> _VALUE_BITS, codes >> _VALUE_BITS)
    return bool(np.isin(witnesses[remaining], codes).all())


def _witness_codes(cells: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    return cells << _VALUE_BITS | hashes >> (np.uint64(64) - _VALUE_BITS)


def memberships(barcodes: pd.Index, grouping: pd.Categorical) -> pd.Series:
    """For each group in use, a hash of its barcodes. It survives reordering the cells and renaming the group."""
    sums = np.zeros(len(grouping.categories) + 1, dtype=np.int64)
    np.add.at(sums, grouping.codes, name_hashes(barcodes).view(np.int64))
    return pd.Series(sums[:-1], grouping.categories).iloc[np.unique(grouping.codes[grouping.codes >= 0])]


def group_fingerprints(barcodes: pd.Index, grouping: pd.Categorical) -> dict[str, str]:
    """For each group, its membership, its size and the number of all cells, as text that a spreadsheet leaves alone."""
    groups, sizes = memberships(barcodes, grouping), grouping.value_counts()
    return {label: f"g{int(one) % 2**64:016x}-{sizes[label]}-of-{len(barcodes)}" for label, one in groups.items()}


def of_groups(barcodes: pd.Index, grouping: pd.Categorical, within: str | None = None) -> str:
    """The fingerprint of a partition. `within` names the column whose labelled cells alone were used."""
    groups = {label: int(membership) for label, membership in memberships(barcodes, grouping).items()}
    return json.dumps({"barcodes": of_names(barcodes), "within": within, "groups": groups})


def of_layer(barcodes: pd.Index, features: pd.Index, values: Values) -> str:
    """The fingerprint of X or a layer: the kind of its values, and each cell's total and number of features."""
    cells = of_cells(barcodes, _depth_hashes(values))
    return json.dumps({"scale": values.found.scale, "features": of_names(features), "cells": cells})


def cells_in_layer(fingerprint: str) -> int | None:
    """The number of cells that `of_layer` saw, if it is known."""
    cells = json.loads(fingerprint).get("cells")
    return None if cells is None else json.loads(cells)["n_cells"]


def layer_matches(fingerprint: str, barcodes: pd.Index, features: pd.Index, values: Values) -> bool:
    """Whether a matrix is the one that `of_layer` saw. Once features were removed, only its kind can be compared."""
    before = json.loads(fingerprint)
    if before["scale"] != values.found.scale:
        return False
    return before.get("features") != of_names(features) or cells_match(before["cells"], barcodes, _depth_hashes(values))


def _depth_hashes(values: Values) -> np.ndarray:
    return row_hashes(np.column_stack([values.found.totals, values.found.n_detected]))
