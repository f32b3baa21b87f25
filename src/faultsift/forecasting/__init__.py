"""Univariate forecasting: methods, rolling-origin backtest and prediction intervals."""
