"""The exception hierarchy. Each message gives the file, the cause and the remedy."""


class FaultsiftError(Exception):
    """Base class of every error that a user can correct."""


class InputError(FaultsiftError, ValueError):
    """An argument, array or data set is invalid."""


class ReadError(InputError):
    """A file is missing, corrupt, ambiguous or exceeds a limit."""


class RecipeError(InputError):
    """A recipe is invalid, or does not apply to the data."""


class ModelFileError(ReadError):
    """A model file is corrupt, modified, oversized or from a newer release."""


class UnusableSignalError(InputError):
    """A recording is constant, clipped or too short, or lacks a required channel or speed."""


class OutputError(FaultsiftError):
    """A result cannot be written to the requested destination."""


class SearchError(FaultsiftError):
    """Every candidate of a search failed."""


class MissingExtraError(FaultsiftError, ImportError):
    """An optional dependency is not installed."""
