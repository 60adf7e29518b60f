"""For `tl.correspondence` and `tl.contiguity`: linear axes, and the bootstrap that says how far to trust them."""
