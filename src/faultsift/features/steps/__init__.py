"""The built-in feature steps and their base class."""
