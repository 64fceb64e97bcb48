"""`check`: what a file holds, and what to run next."""
