"""What commands print: progress, paragraphs and tables."""
