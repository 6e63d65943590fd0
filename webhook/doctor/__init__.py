"""Checks of an install, from outside. They read and make dry runs, and store nothing."""
