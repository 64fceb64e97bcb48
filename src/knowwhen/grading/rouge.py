from knowwhen.grading.rules.overlap import rouge_l as rouge_l  # FORWARD
