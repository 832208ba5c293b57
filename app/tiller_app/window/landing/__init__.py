"""Commits, pull requests and their checks."""
