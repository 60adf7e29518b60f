"""Passes over count matrices: surveying, reducing, summarising and denoising them."""
