"""Finds out why a job in a web service is waiting, with GET requests alone."""
