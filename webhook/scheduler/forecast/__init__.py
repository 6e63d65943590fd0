"""When room will come free, by the time limits of the work that holds it."""
