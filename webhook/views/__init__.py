"""The fleet and the queue for people: counted once, then drawn in a terminal or on a page."""
