"""The Changes pane: diffs, comments, revert and undo."""
