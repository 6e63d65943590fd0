"""Runs seeded scenarios with and without closeranks. docs/filters.md has the method."""
