from knowwhen.grading.rules.choice import right_options as right_options  # FORWARD
