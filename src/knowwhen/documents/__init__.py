"""The user's own documents: reading them into passages, and indexing those for search."""
