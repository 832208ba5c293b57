"""Who can do a turn, and who may."""
