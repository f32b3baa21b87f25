"""Cross-validation folds, metrics and evaluation results."""
