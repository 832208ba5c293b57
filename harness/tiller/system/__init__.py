"""Starting other programs, and leaving none of them behind."""
