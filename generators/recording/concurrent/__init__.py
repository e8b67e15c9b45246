"""Applications that serve many requests at once. Each has `record(directory)`, which returns its logs by kind."""
