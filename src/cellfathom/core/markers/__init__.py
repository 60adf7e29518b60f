"""For `tl.contrast`: which features set a group apart."""
