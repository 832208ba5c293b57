"""The host and its services, which are all that a front end calls."""
