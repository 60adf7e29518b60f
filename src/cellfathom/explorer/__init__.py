"""The explorer: one viewer with two hosts, a notebook widget and an HTML file. The viewer's source is in `viewer/`."""

from ._explore import explore
from ._read_annotations import read_annotations
from ._write_report import write_report

__all__ = ["explore", "read_annotations", "write_report"]
