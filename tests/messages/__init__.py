"""Every message that closeranks can show, gathered in golden.txt for review."""
