"""For `tl.cluster`: which partitions of the cells the data support."""
