"""Machine fault diagnosis from sensor recordings: what is wrong, how badly, and how certainly."""

import lazy_loader

from faultsift.version import __version__ as __version__

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
