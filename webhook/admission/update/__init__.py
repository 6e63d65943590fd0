"""Earlier decisions: taking them out of an object, and putting them back."""
