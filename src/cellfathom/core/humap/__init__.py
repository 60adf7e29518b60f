"""For `tl.humap` and `tl.drill_down`: landmark hierarchies and their layouts."""
