"""Datasets, cross-validation and audits: from labelled data to a validated diagnoser."""
