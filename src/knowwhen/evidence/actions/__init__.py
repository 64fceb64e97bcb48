"""Evidence about what a model does: its tool calls, its JSON, its SQL and whole runs."""
