"""Plots. Each takes `show` and `return_fig` as scanpy does, and `ax` if it has one panel."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
