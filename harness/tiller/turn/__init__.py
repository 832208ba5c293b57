"""One turn: its loop, attempts, approvals, journal and checks."""
