"""Where pods fit, and why they don't. Stateless: admission and the scheduler both ask it."""
