"""The local low-rank model, which serves `tl.integrate`, `tl.local_low_rank` and `tl.denoise`."""
