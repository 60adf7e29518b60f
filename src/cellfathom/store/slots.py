"""The slots of stored results: their names, their format version, and reading the arrays and graphs in them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ..core import checks
from .containers import Data, modalities

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Keys:
    """The slots of one result. A user's key is used verbatim; the default one gets scanpy's `X_` in `obsm`."""

    uns: str
    obsm: str
    is_default: bool

    @classmethod
    def of(cls, data: Data, key: str | None, default: str) -> Keys:
        """The slots for `key_added` or `key`."""
        if key is None or key == default:
            return cls(default, f"X_{default}", True)
        if not isinstance(key, str) or not key or "/" in key or key in getattr(data, "mod", ()):
            raise ValueError(f"{key!r} cannot be a key. Choose text without '/' that is not a modality's name.")
        return cls(key, key, False)

    @classmethod
    def claim(cls, data: Data, key: str | None, default: str, *made_by: str) -> Keys:
        """The slots for `key_added`, unless they hold the result of another function than these."""
        keys = cls.of(data, key, default)
        if (other := maker(data, keys.uns)) not in (None, *made_by):
            raise ValueError(f"{keys.uns!r} already holds a result of cf.{other}. Choose another `key_added`.")
        return keys

    def part(self, name: str) -> str:
        """The slot of one part of the result, such as `humap_level`."""
        return f"{self.uns}_{name}"


def kept_key(key: str, groupby: str) -> str:
    """Where the explanation of some groups goes when that of other groups takes the default key."""
    return f"{key}_of_{groupby.replace('/', '_')}"


def maker(data: Data, key: str) -> str | None:
    """The function of ours that wrote an entry of `uns`, if any did."""
    entry = data.uns.get(key)
    return entry.get("made_by") if isinstance(entry, Mapping) and "format_version" in entry else None


def entries_by(data: Data, *functions: str) -> dict[str, Any]:
    """The entries of `uns` that these functions, or any of ours, wrote."""
    makers = {key: maker(data, key) for key in data.uns}
    return {key: data.uns[key] for key, one in makers.items() if one and (one in functions or not functions)}


def obsm_name(data: Data, key: str) -> str | None:
    """The entry of `obsm` that a key means, with or without `X_`."""
    return next((name for name in (key, f"X_{key}", key.removeprefix("X_")) if name in data.obsm), None)


def embedding(data: Data, key: str, argument: str = "use_rep", *, partial: bool = False) -> np.ndarray:
    """An entry of `obsm`, named with or without `X_`, as float32. With `partial`, whole rows may be NaN."""
    name = obsm_name(data, key)
    if name is None and (key != "X" or data.X is None):
        step = {
            "reduced": "pp.reduce",
            "low_rank": "tl.local_low_rank",
            "integrated": "tl.integrate",
            "humap": "tl.humap",
        }.get(key.removeprefix("X_"))
        remedy = f"Run cf.{step} first." if step else f"Set `{argument}` to one of {list(data.obsm)}."
        raise KeyError(f"There is no obsm[{key!r}]. {remedy}")
    source = data.X if name is None else data.obsm[name]
    checks.fits_in_memory(
        4.0 * source.shape[0] * source.shape[-1] if name is None else 0,
        "A dense X",
        "Run cf.pp.reduce, and use its axes.",
    )
    points = np.asarray(source.toarray() if sparse.issparse(source) else source, dtype=np.float32)
    points = points.reshape(len(points), -1)
    broken = ~np.isfinite(points).all(axis=1)
    if partial and broken.any():
        broken &= ~np.isnan(points).all(axis=1)
    if broken.any():
        raise ValueError(
            f"{key!r} has NaN or infinite values in {broken.sum():,} cells. Remove those cells, or recompute it."
        )
    return np.ascontiguousarray(points)


def graph(data: Data, neighbors_key: str) -> tuple[sparse.csr_array, str]:
    """A neighbour graph in scanpy's format, made symmetric and without loops, and its slot in `obsp`."""
    modalities(data)  # checks the container
    entry = data.uns.get(neighbors_key)
    slot = entry.get("connectivities_key", "connectivities") if hasattr(entry, "get") else None
    if slot not in data.obsp:
        step = "cf.tl.integrate" if neighbors_key == "integrated" else "cf.tl.integrate or sc.pp.neighbors"
        raise KeyError(f"There is no neighbour graph under {neighbors_key!r}. Run {step} first.")
    weights = sparse.csr_array(data.obsp[slot], dtype=np.float32)
    if maker(data, neighbors_key) is None:
        weights = sparse.triu(weights.maximum(weights.T), k=1, format="csr")
        weights = weights + weights.T
    return weights, str(slot)
