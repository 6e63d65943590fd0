"""closeranks keeps the ranks of a distributed job close together in the network."""

__version__ = "0.3.0"
