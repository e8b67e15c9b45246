"""goalseg inside other programs."""
