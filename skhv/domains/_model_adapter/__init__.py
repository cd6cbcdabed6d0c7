"""The only code that inspects, fits or calls the user's model."""
