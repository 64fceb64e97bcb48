"""The demo, with its bundled answers, which `make demo-data` collects."""

from knowwhen.demo.main_job import graded_answers as graded_answers  # FORWARD
