from __future__ import annotations

import re
import warnings
from os import PathLike

import numpy as np
import pandas as pd

from .. import store
from ..io.tables import BARCODE, match_columns, read_table
from ..store.fingerprints import group_fingerprints
from ..store.results.annotations import earlier_names, note_column, write_names

_OPTIONAL = {"annotation": ("annotations", "cell_type", "label", "name"), "column": (), "group": (), "fingerprint": ()}
_FEWEST_AS_EVIDENCE, _LEAST_AGREEMENT = 10, 0.95
_REGROUPED = (
    "{where} names a whole group, but is stale: obs[{column!r}] has changed since the report was made. Read the file "
    "into the object as it was then, or remove the lines without a barcode to name only the cells that it lists."
)
_PROTECTIVE_APOSTROPHE = re.compile(r"^'(?='*(\s*[=+\-@]|[\t\r]))")


def read_annotations(
    data: store.Data, path: str | PathLike[str], *, key_added: str | None = None, copy: bool = False
) -> store.Data | None:
    r"""Read names or a selection that the explorer exported into `obs`, matching cells by barcode.

    Parameters
    ----------
    data
        The AnnData or MuData that the report was made from, or some of its cells.
    path
        The CSV file, also after editing it in a spreadsheet. Names have the columns `barcode` and `annotation`, and a
        selection has `barcode` alone.
    key_added
        The column to write. By default `"annotation"` for names and `"selected"` for a selection.
    copy
        Return a copy instead of writing to `data`.

    Returns
    -------
    Names as a categorical column, in which cells that the file does not name keep what they had. A selection as a
    boolean column.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> mdata = cf.datasets.processed()
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "annotations.csv")
    ...     _ = path.write_text(f"barcode,annotation\n{mdata.obs_names[0]},T cell")
    ...     cf.read_annotations(mdata, path)
    >>> mdata.obs["annotation"].iloc[0]
    'T cell'
    """
    data = data.copy() if copy else data
    store.modalities(data)
    if not data.obs_names.is_unique:
        raise ValueError("Barcodes repeat in `data`, so the file's cannot be matched. Make them unique first.")
    table = read_table(path, BARCODE).map(lambda text: _PROTECTIVE_APOSTROPHE.sub("", text))
    others = table.drop(columns="barcode")
    found = {name: others.iloc[:, i] for name, i in match_columns(others.columns, _OPTIONAL).items()}
    if "annotation" not in found and len(others.columns):
        raise ValueError(
            f"{path} has the columns {list(table.columns)}. Call the one with the names 'annotation', "
            "or keep only 'barcode' to read a selection."
        )
    key = store.Keys.of(data, key_added, "annotation" if found else "selected").uns
    if found:
        write_names(data, key, _names(data, table[["barcode"]].assign(**found), key, path))
    else:
        earlier = store.column(data, key)
        if earlier is not None and not pd.api.types.is_bool_dtype(earlier):
            raise ValueError(f"{path} is a selection, which would replace obs[{key!r}]. Choose another `key_added`.")
        store.write_obs(data, key, np.isin(np.arange(len(data.obs_names)), _rows(data, table["barcode"], path)))
        note_column(data, key)
    return data if copy else None


def _names(data: store.Data, table: pd.DataFrame, key: str, path: object) -> np.ndarray:
    """The earlier names, overlaid with those of whole groups, and then with those of single cells."""
    table = table.reindex(columns=["barcode", *_OPTIONAL], fill_value="")
    table["annotation"] = table["annotation"].str.replace("\N{NO-BREAK SPACE}", " ")
    table = table[table["annotation"] != ""].drop_duplicates()
    if table.empty:
        raise ValueError(f"The column 'annotation' of {path} is empty. Name some cells first.")
    names, cells = earlier_names(data, key), table[table["barcode"] != ""]
    if (repeated := cells[cells.duplicated("barcode", keep=False)]).size:
        first = repeated[repeated["barcode"] == repeated["barcode"].iloc[0]]
        raise ValueError(
            f"Lines {first.index[0]} and {first.index[1]} of {path} give {first['barcode'].iloc[0]!r} different names. "
            "Keep one."
        )
    rows = _rows(data, cells["barcode"], path)
    covered: dict[str, np.ndarray] = {}
    unverified = []
    for line, _, name, column, group, fingerprint in table[table["barcode"] == ""].itertuples():
        where = f"Line {line} of {path}"
        members, is_verified = _members(data, column, group, fingerprint, where)
        if not is_verified and _has_grown(members, fingerprint, rows[(cells["annotation"] == name).to_numpy()]):
            raise ValueError(_REGROUPED.format(where=where, column=column))
        names[members] = name
        covered[name] = members | covered.get(name, False)
        if not is_verified:
            unverified.append((where, column, name))
    for where, column, name in unverified:  # the file's own cells of that name must still be in the group
        named_alike = rows[(rows >= 0) & (cells["annotation"] == name).to_numpy()]
        if len(named_alike) >= _FEWEST_AS_EVIDENCE and covered[name][named_alike].mean() < _LEAST_AGREEMENT:
            raise ValueError(_REGROUPED.format(where=where, column=column))
    names[rows[rows >= 0]] = cells["annotation"].to_numpy()[rows >= 0]
    return names


def _members(data: store.Data, column: str, group: str, fingerprint: str, where: str) -> tuple[np.ndarray, bool]:
    """The cells of a whole group, and whether its fingerprint shows that they are the ones that were named."""
    if store.column(data, column) is None:
        cause = f"names a group of obs[{column!r}], which `data` lacks" if column else "has a name but no barcode"
        raise ValueError(f"{where} {cause}. Mend or remove that line.")
    grouping = store.labels(data, column)
    if fingerprint:
        for label, present in group_fingerprints(data.obs_names, grouping).items():
            if present == fingerprint:
                return np.asarray(grouping == label), True
        if fingerprint.endswith(f"-of-{len(grouping)}"):  # no cell was removed, so the group itself has changed
            raise ValueError(_REGROUPED.format(where=where, column=column))
    members = np.asarray(grouping == group)
    if not members.any():
        warnings.warn(f"{where} names {group!r}, which no cell has in obs[{column!r}].", stacklevel=4)
    return members, False


def _has_grown(members: np.ndarray, fingerprint: str, listed: np.ndarray) -> bool:
    """Whether a group, of which cells may have been removed, has gained others.

    The file lists a sample of the group as it was, so those cells should still make the same share of it.
    """
    size = re.search(r"-(\d+)-of-", fingerprint)
    if size is None:
        return False
    expected = members.sum() * min(len(listed) / int(size[1]), 1)
    return bool(members.sum() > int(size[1]) or members[listed[listed >= 0]].sum() < expected - 3 * np.sqrt(expected))


def _rows(data: store.Data, barcodes: pd.Series, path: object) -> np.ndarray:
    """Each barcode's row, or -1."""
    rows = data.obs_names.get_indexer(pd.Index(barcodes))
    if len(unknown := barcodes[rows < 0]):
        example = f"such as {unknown.iloc[0]!r} on line {unknown.index[0]}"
        if len(unknown) == len(barcodes):
            raise ValueError(
                f"No barcode in {path}, {example}, is among the cells, which look like {data.obs_names[0]!r}. "
                "Read it into the object that the report was made from."
            )
        warnings.warn(f"{len(unknown):,} barcodes in {path}, {example}, are not among the cells.", stacklevel=3)
    return rows
