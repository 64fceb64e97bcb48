"""A language model behind an HTTP API."""
