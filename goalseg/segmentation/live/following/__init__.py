"""Following a log whose files are renamed, copied, truncated, compressed and reused."""
