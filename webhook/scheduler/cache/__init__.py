"""What every replica knows of gangs, their workloads and their volumes, so that any can lead."""
