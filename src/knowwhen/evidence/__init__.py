"""The evidence that a record offers, as numbers."""
