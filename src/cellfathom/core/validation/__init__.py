"""Principal axes, and the bootstrap that says how far to trust them."""
