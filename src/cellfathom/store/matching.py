"""Matching a query's modalities and features to a reference's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..core.chromatin.genome import Intervals, within
from ..core.counts.survey import Kind
from . import spellings
from .containers import Modality


class FeatureMatch(NamedTuple):
    """For each feature of the query and of the reference, its number in the model, or -1."""

    query: np.ndarray
    reference: np.ndarray
    only_in_query: pd.Index


def match_modalities(query: Sequence[Modality], reference: Sequence[Modality]) -> list[tuple[Modality, Modality]]:
    """Pairs of a query's and a reference's modality: by name, or else by the assay if that leaves no doubt."""
    pairs = []
    for mod in query:
        alike = [other for other in reference if other.name == mod.name]
        alike = alike or [other for other in reference if other.kind == mod.kind]
        if len(alike) == 1:
            pairs.append((mod, alike[0]))
    if not pairs:
        raise ValueError(
            f"The query's modalities {[mod.name for mod in query]} match none of the reference's "
            f"{[mod.name for mod in reference]}. Give them the same names."
        )
    return pairs


def match_to_model(query: Modality, reference: Modality, fitted: pd.Index) -> FeatureMatch:
    """Match both sides' features to those that a model was fitted to, which it knows by their `var_names` of then.

    The query is matched to all the reference's features, whose other names help, and which may show an ambiguity.
    """
    var = reference.adata.var
    in_model = match_features(var[[]], pd.DataFrame(index=fitted), reference.kind)
    if reference.kind == "atac":
        table = match_features(query.adata.var, pd.DataFrame(index=fitted), "atac")
        return FeatureMatch(table, in_model, query.adata.var_names[table < 0])
    gone = np.setdiff1d(np.arange(len(fitted)), in_model)
    candidates = pd.concat([var, pd.DataFrame(index=fitted[gone])]) if len(gone) else var
    partners = match_features(query.adata.var, candidates, reference.kind)
    table = np.concatenate([in_model, gone, [-1]])[partners].astype(np.int32)
    return FeatureMatch(table, in_model, query.adata.var_names[partners < 0])


def match_features(new: pd.DataFrame, old: pd.DataFrame, kind: Kind) -> np.ndarray:
    """For each row of the `var` table `new`, the position of the same feature in `old`, or -1.

    Ensembl's ids count most, then `var_names`, whose repeats are matched in their order, and then ever looser
    spellings of any name. A spelling that several features of one side share matches none. Peaks match by overlap.
    """
    if kind == "atac":
        are_unique = old.index.is_unique and new.index.is_unique
        table = (
            old.index.get_indexer(new.index) if are_unique else _numbered(old.index).get_indexer(_numbered(new.index))
        )
        if (table < 0).any():
            table = np.where(table < 0, _overlapping(Intervals.parse(new.index), Intervals.parse(old.index)), table)
        return table.astype(np.int32)

    new_names = spellings.names_of(new)
    old_names = spellings.names_of(old)
    if new_names.equals(old_names):
        return np.arange(len(new), dtype=np.int32)
    table = np.full(len(new), -1, dtype=np.int32)
    _add_matches(table, spellings.ensembl_ids(new_names), spellings.ensembl_ids(old_names))
    _add_matches(table, _first_names(new_names), _first_names(old_names))
    for pair in zip(*(spellings.looser_spellings(names, kind) for names in (new_names, old_names)), strict=True):
        if np.count_nonzero(table >= 0) == min(len(new), len(old)):
            break
        _add_matches(table, *pair)
    return table


def _add_matches(table: np.ndarray, new: pd.Series, old: pd.Series) -> None:
    """Pair the features that are still free and share a spelling, unless either could also be paired with another."""
    pairs = _unambiguous(new, "new").merge(_unambiguous(old, "old"), on="spelling")[["new", "old"]].drop_duplicates()
    pairs = pairs[(table[pairs["new"]] < 0) & ~pairs["old"].isin(table)]
    pairs = pairs[~pairs["new"].duplicated(keep=False) & ~pairs["old"].duplicated(keep=False)]
    table[pairs["new"]] = pairs["old"]


def _unambiguous(names: pd.Series, side: str) -> pd.DataFrame:
    """The spellings that only one feature has, each with that feature's position."""
    listed = pd.DataFrame({side: names.index, "spelling": names.to_numpy(dtype=object)}).drop_duplicates()
    return listed[listed["spelling"] != ""].drop_duplicates("spelling", keep=False)


def _first_names(names: pd.Series) -> pd.Series:
    """Each feature's first name, with the number of earlier features that have it too."""
    first = names[~names.index.duplicated()]
    return first + "\t" + first.groupby(first).cumcount().astype(str)


def _numbered(names: pd.Index) -> pd.Index:
    return pd.Index(_first_names(pd.Series(names.astype(str))))


def _overlapping(new: Intervals, old: Intervals) -> np.ndarray:
    """For each new peak, the old one that it overlaps most, or -1."""
    ours, theirs = within(new, old, 0)
    shared = np.minimum(new.end[ours], old.end[theirs]) - np.maximum(new.start[ours], old.start[theirs])
    rising = np.argsort(shared, kind="stable")[np.count_nonzero(shared <= 0) :]
    table = np.full(len(new.chrom), -1)
    table[ours[rising]] = theirs[rising]
    return table
