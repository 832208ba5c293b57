"""A second opinion: another vendor's agent reviews a task's diff, read-only."""
