"""A fitted calibrator: its manifest, and the way from records to verdicts."""
