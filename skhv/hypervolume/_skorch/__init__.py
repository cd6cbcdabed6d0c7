"""The adapter to skorch: its hooks, but for those that read the user's data."""
