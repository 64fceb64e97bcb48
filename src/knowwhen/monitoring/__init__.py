"""Whether live traffic still resembles what a calibrator was fitted on."""
