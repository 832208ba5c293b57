"""The table, filters and receipt pane of the Decisions page."""
