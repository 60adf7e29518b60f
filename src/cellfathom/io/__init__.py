"""Reading and writing files."""

from ..store.building import split_modalities
from .lazy import subset_lazily
from .reading import read
from .saving import write
from .writing import staged, write_streamed, write_table

__all__ = ["read", "split_modalities", "staged", "subset_lazily", "write", "write_streamed", "write_table"]
