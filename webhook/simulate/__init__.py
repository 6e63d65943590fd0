"""Replays a history of jobs through admission and the scheduler, in virtual time."""
