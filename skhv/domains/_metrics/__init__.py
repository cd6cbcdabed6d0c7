"""The number that boxes describe: a score, an error, a rate, a difference, or y."""
