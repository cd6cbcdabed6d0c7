"""Which boxes to offer: the search proposes them, and resampling judges them."""
