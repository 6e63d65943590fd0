"""What would become of a Job that was submitted now. Asking changes nothing."""
