"""Physically based simulations with ground truth. Metrics on them do not replace real data."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
