"""Looking inside an open model: what it knows, and how it chooses among candidates."""
