"""Feature and model selection of the default recipe, ``auto``."""
