from knowwhen.calibrator.summary import draw_curve as draw_curve  # FORWARD
