"""Finding passwords, tokens and keys in queries, and masking them."""
