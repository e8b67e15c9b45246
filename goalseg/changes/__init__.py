"""What changed between two logs, or two times of one log."""
