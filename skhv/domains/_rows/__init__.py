"""The rule for one row or for many, and what would change a row's class."""
