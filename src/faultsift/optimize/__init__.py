"""Derivative-free minimisers: one driver enforces the budget, and each method is an update rule."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
