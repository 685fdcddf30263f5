"""Hierarchical Bayesian inference on how people play multi-armed bandits."""

import lazy_loader

# Names load on first use (from __init__.pyi), so reading data or asking for help needs no PyMC.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
