"""Remaining useful life (RUL) from the histories of units that ran to failure."""
