"""Ids, paths, files and text, which every layer uses."""
