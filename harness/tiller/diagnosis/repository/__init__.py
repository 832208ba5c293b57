"""Finds the likely cause of a failed Python test without running anything."""
