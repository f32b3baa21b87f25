"""Models as scikit-learn estimators. Their fitted state is plain arrays, in `models.fitted`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
