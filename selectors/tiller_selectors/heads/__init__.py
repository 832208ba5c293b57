"""The encoder backend's heads, which score the menu of each family."""
