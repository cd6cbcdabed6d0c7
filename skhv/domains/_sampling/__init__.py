"""Which rows are scored, real or made up."""
