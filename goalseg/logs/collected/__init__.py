"""Server logs that another tool has collected: it wraps each line, and may mix several programs' lines."""
