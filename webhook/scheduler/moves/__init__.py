"""Restarting work elsewhere: what may move, its new places, and seeing it there."""
