"""Out-of-fold scores of linear models and boosted trees, for the built-in network."""
