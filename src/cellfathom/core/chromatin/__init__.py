"""For `tl.links`: places on the genome, and peak-gene links."""
