"""The slots in which a modality that was saved without its counts says where they are."""

from __future__ import annotations

from anndata import AnnData

KEY = "counts_source"
"""In `uns`: the input's `path`, `relative_path` and `stamp`, the `modality` and the `matrix`, and any `problem`."""
CHECKSUMS = "counts_checksum"
"""In `obsm`: one column, with the checksum of each cell's counts."""
NOTE = (
    "Features cannot be shown, as the streamed run's input has moved or changed. Open the result with "
    "cf.read(path, counts=...), naming that input."
)
"""For the explorer. A report is mailed, so this names no path."""


def why_missing(adata: AnnData) -> str | None:
    """Why counts that should have been reattached are not there, and what to do."""
    if KEY not in adata.uns:
        return None
    source = adata.uns[KEY]
    problem = source.get("problem", f"only cf.read opens {source['path']}")
    return (
        f"The counts were left in the input of `cellfathom run --stream`, but {problem}. Open the result with "
        "cf.read(path, counts=...), naming the input as it was then, or run cellfathom again."
    )
