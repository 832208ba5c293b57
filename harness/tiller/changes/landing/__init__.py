"""Gets a task's work onto its base branch: by commits, or by a pull request."""
