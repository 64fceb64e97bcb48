"""The graders that compare an answer with its references by rule, with no model."""
