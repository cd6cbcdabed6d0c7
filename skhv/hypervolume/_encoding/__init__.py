"""From the user's raw table to the numbers that the built-in network takes."""
