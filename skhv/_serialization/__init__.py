"""Versioned states with explicit keys, and a migration for each released format."""
