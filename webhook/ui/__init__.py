"""The live page: a read-only server on loopback, over a cluster or the demo."""
