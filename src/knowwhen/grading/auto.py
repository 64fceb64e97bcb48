from knowwhen.grading.rules.auto import grade_auto as grade_auto  # FORWARD
