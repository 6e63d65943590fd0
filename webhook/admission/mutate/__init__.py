"""Writes a plan into the object. Nothing here decides anything, or looks at the nodes."""
