"""What the report and the drawing of a network share: pages that open offline, and numbers in words."""
