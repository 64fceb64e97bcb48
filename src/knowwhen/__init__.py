"""Know when to trust a language model's answer.

>>> calibrator = knowwhen.fit("graded.jsonl", max_risk=0.1)
>>> verdict = calibrator.score(question="Who wrote Emma?", answer="Jane Austen")
>>> verdict.confidence, verdict.decision

The names in `__all__` are the public interface. Submodules may change between releases.
"""

import lazy_loader

# The names are listed in `__init__.pyi`, and imported on first use, so that `--help` is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
