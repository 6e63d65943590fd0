"""What a workload is to get, as one frozen value. Nothing here edits an object."""
