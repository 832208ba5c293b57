"""Set-up that needs providers or selectors, for the window and the command line. It has no Qt."""
