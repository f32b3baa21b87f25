"""The trained pipeline from a raw file to a verdict, and its model file."""
