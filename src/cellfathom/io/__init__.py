"""Reading and writing files."""

from ..store.building import split_modalities
from .reading import read
from .writing import staged, write, write_streamed, write_table

__all__ = ["read", "split_modalities", "staged", "write", "write_streamed", "write_table"]
