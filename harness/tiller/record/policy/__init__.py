"""Questions, bounds and thresholds, versioned as one."""
