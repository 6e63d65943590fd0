"""The fleet for people to look at: counted once, then drawn in a terminal or on a page."""
