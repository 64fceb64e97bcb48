"""The default method: several learners, joined on their out-of-fold predictions."""
