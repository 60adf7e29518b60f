"""The slots in which a modality that was saved without its counts says where they are."""

from __future__ import annotations

from anndata import AnnData

KEY = "counts_source"
"""In `uns`: the input's `path`, `relative_path` and `stamp`, the `modality` and the `matrix`, and any `problem`."""
CHECKSUMS = "counts_checksum"
"""In `obsm`: one column, with the checksum of each cell's counts."""


def require_attached(adata: AnnData) -> None:
    """Say why counts that should be there are not."""
    if KEY in adata.uns:
        source = adata.uns[KEY]
        problem = source.get("problem", f"{source['path']} is opened only by cf.read")
        raise ValueError(
            f"This needs the counts, which `cellfathom run --stream` left in its input, but {problem}. Open the result "
            "with cf.read(path, counts=...), naming the input as it was then, or run cellfathom again."
        )
