"""The one path that every decision takes, the families, and routes."""
