"""What a cycle can do for a gang. Each asks for transitions and operations."""
