"""Continuous diagnosis: sources of files and messages, and sinks for the results."""
