"""Feature extraction from recordings and tables."""
