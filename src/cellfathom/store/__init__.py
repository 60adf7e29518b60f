"""The only code that knows containers: pairing cells by barcode, naming slots, and the stored format's version."""

from .annotations import aligned, column, complete_labels, labels, mask, refresh_copies, required_column, write_obs
from .containers import Data, Modality, PerModality, modalities, modality, per_modality
from .features import Feature, feature_values, locate
from .points import views
from .slots import FORMAT_VERSION, Keys, embedding, entries_by, graph, maker, record, stored
from .tags import without_tags

__all__ = [
    "FORMAT_VERSION",
    "Data",
    "Feature",
    "Keys",
    "Modality",
    "PerModality",
    "aligned",
    "column",
    "complete_labels",
    "embedding",
    "entries_by",
    "feature_values",
    "graph",
    "labels",
    "locate",
    "maker",
    "mask",
    "modalities",
    "modality",
    "per_modality",
    "record",
    "refresh_copies",
    "required_column",
    "stored",
    "views",
    "without_tags",
    "write_obs",
]
