from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy import sparse

from .. import io
from ..core import checks, simulation
from ..core.counts.blocks import Block
from ..core.seeds import Seed
from ..store.building import assemble

_BLOCKS_PER_WRITE = 16


def simulate(
    n_cells: int = 3_000,
    *,
    n_genes: int = 2_000,
    n_peaks: int = 10_000,
    depth: float = 1.0,
    damaged: float = 0.1,
    n_batches: int = 1,
    path: str | PathLike[str] | None = None,
    rng: Seed = 0,
) -> MuData:
    """Simulate raw RNA and ATAC counts of twenty cell types that neither modality can separate alone.

    Five lineages hold four types each, and the most common type is thirty times the rarest. In each lineage, types 0
    and 1 differ in RNA only, and types 2 and 3 in ATAC only. A gradient runs through each lineage.

    Parameters
    ----------
    n_cells
        The number of cells.
    n_genes, n_peaks
        The numbers of features. A full 10x run is about 36,000 genes and 110,000 peaks, at `depth=6`.
    depth
        A factor on the median counts of a cell, which are 900 for RNA and 1,200 for ATAC.
    damaged
        In each modality, this share of the cells gets a twentieth of its depth.
    n_batches
        The number of batches. For one seed the cells are the same whatever it is.
    path
        A new `.zarr` store to stream the counts to, so that they are never all in memory.
    rng
        A seed or a generator.

    Returns
    -------
    The modalities `rna` and `atac`, and the truth in `obs`: `cell_type`, `lineage`, `time` and `batch`. With `path`,
    the counts stay on disk.

    Examples
    --------
    >>> cf.datasets.simulate(200)["atac"].shape
    (200, 10000)
    """
    for name, value in {"n_cells": n_cells, "n_genes": n_genes, "n_peaks": n_peaks, "n_batches": n_batches}.items():
        checks.whole(name, value)
    checks.positive("depth", depth)
    if not 0 <= damaged <= 0.5:
        raise ValueError(f"`damaged` must lie from 0 to 0.5, not {damaged}.")
    if path is not None and (Path(path).suffix != ".zarr" or Path(path).exists()):
        raise ValueError(f"`path` must name a .zarr store that does not exist yet, not {str(path)!r}.")
    generator = np.random.default_rng(rng)
    cells, luck = simulation.Cells.draw(n_cells, n_batches, generator), generator.random(n_cells)
    barcodes = pd.Index([f"cell{i}" for i in range(n_cells)])
    assays = {
        "rna": ([f"gene{i}" for i in range(n_genes)], 900, luck < damaged, 1),
        "atac": ([f"chr1:{1000 * i}-{1000 * i + 500}" for i in range(n_peaks)], 1_200, luck > 1 - damaged, 0),
    }
    mods, streams = {}, {}
    for name, (features, median, hit, blind_pair) in assays.items():
        depths = median * depth * generator.lognormal(sigma=0.5, size=n_cells) * np.where(hit, 0.05, 1)
        streams[name] = simulation.counts(cells, len(features), depths, blind_pair, generator.spawn(1)[0])
        held = None if path else sparse.csr_matrix(Block.stack(streams[name]).to_csr(len(features)))
        mods[name] = AnnData(held, obs=pd.DataFrame({"damaged": hit}, barcodes), var=pd.DataFrame(index=features))

    mdata, per = assemble(mods), simulation.PER_LINEAGE
    for column, codes, names in (
        ("cell_type", cells.types, [f"L{t // per}.{t % per}" for t in range(simulation.N_TYPES)]),
        ("lineage", cells.types // per, [f"L{i}" for i in range(simulation.N_LINEAGES)]),
        ("batch", cells.batches, [f"b{i}" for i in range(n_batches)]),
    ):
        mdata.obs[column] = pd.Categorical.from_codes(codes, names).remove_unused_categories()
    mdata.obs["time"] = cells.time
    if path is None:
        return mdata
    io.write_streamed(mdata, {name: _larger(streams[name], mods[name].n_vars) for name in mods}, path)
    return io.read(path, backed=True)


def _larger(blocks: Iterator[Block], n_features: int) -> Iterator[sparse.csr_array]:
    while some := list(islice(blocks, _BLOCKS_PER_WRITE)):
        yield Block.stack(some).to_csr(n_features)


def processed() -> MuData:
    """A thousand simulated cells after `cf.run`, to try the other functions on.

    Examples
    --------
    >>> "X_humap" in cf.datasets.processed().obsm
    True
    """
    from ..pipeline import run

    mdata = simulate(1_000, n_genes=500, n_peaks=2_000)
    run(mdata)
    return mdata
