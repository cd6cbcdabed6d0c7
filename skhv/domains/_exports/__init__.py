"""A rule for other tools: pandas, polars and SQL engines."""
