"""Deciding whether an answer is right: by rules, by a language model, or by a person."""

from knowwhen.grading.labels import JUDGE as JUDGE  # FORWARD
from knowwhen.grading.labels import grade as grade  # FORWARD
from knowwhen.grading.labels import grade_file as grade_file  # FORWARD
from knowwhen.grading.labels import labelled as labelled  # FORWARD
from knowwhen.grading.rules.registry import GRADERS as GRADERS  # FORWARD
