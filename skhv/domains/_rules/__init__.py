"""Rules as values: their conditions, text and exports."""
