"""Analysis results in, one HTML page out."""
