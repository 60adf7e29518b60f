"""For `tl.som`, `tl.elastic_map` and `tl.quasi_zoom`: grids of nodes bent through the cells."""
