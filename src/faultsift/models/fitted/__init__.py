"""Fitted models as plain arrays: the contents of a model file, sufficient for prediction.

These modules import neither SciPy, scikit-learn nor Numba, so a saved model loads quickly and is
independent of their versions. Each `kind` and each field name is part of the model file format.
"""
