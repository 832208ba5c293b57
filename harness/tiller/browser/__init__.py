"""Drives the installed Chrome, which can reach only the origins that were allowed."""
