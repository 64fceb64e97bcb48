"""The demo, with its bundled answers, which `make demo-data` collects."""
