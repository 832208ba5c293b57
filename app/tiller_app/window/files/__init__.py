"""The Files tab: a tree, a viewer and quick open."""
