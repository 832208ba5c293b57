"""Training of the heads. A family's own module has `train` and `adapt`; others use `linear`."""
