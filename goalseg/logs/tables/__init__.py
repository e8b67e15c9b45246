"""Tables of queries: our own columns, and the history exports that map onto them."""
