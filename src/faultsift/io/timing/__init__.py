"""The time axis of every format: its interpretation, its rate, and the ranking of evidence."""
