"""A task's own copy of its project: making it, applying its changes, and removing it."""
