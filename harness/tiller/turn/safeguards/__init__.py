"""The checks around a turn: of a call, of the final answer, and the action offered after it."""
