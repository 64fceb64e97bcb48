from knowwhen.calibrator.pipeline import Case as Case  # FORWARD
