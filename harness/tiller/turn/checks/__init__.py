"""The command that says whether a turn's work holds."""
