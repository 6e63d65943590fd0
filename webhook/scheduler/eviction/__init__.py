"""The one way to stop work: who may be a victim, the choice, and carrying it out."""
