"""The web app and its JSON API, which parse requests, call the workflow and render results."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
