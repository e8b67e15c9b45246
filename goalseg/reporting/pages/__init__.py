"""HTML pages that open offline: the report, and a network on its own."""
