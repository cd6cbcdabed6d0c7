"""Pictures of boxes and of optimiser runs."""
