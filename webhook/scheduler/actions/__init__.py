"""What a cycle can do for a gang. Each changes the ledger first, and then asks for the writes."""
