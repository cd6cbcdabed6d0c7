"""Reading the user's tables: backends, type inference, the schema and its features."""
