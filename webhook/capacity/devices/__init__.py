"""Dynamic resource allocation: the devices on each node, and how many pods they could serve."""
