"""What turns changed: review, undo, commits and worktrees."""
