"""Feature extraction from tables that have one case per row."""
