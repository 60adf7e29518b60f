"""For `tl.denoise`: each cell's expected counts."""
