"""Reading count matrices in blocks, and sums over them."""
