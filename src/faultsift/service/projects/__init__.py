"""Projects: their stored data, training jobs and model versions."""
