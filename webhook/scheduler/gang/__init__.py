"""A gang: its pods, its lifecycle, and its record. No other package changes its state."""
