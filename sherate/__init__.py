"""Verify, measure and improve estimators of sigma(u) in Lu = sigma(u) W'."""

import lazy_loader

# The exports are listed in __init__.pyi. Each loads on first use, so that importing sherate costs no NumPy or Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
