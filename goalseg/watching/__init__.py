"""Live logs: what a stream says of its goals, beyond their labels."""
