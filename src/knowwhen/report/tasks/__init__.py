"""The tasks that a report can be about. Each has its files, metrics and features."""
