"""Records from the logs of other tools, with one module for each tool."""
