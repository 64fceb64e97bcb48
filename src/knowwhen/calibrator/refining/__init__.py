"""What follows a method's confidence: a cascade of samples, and calibration by a column."""
