from knowwhen.records.completions import Piece as Piece  # FORWARD
from knowwhen.records.completions import read_completion as read_completion  # FORWARD
from knowwhen.text.thinking import OPENING as OPENING  # FORWARD
