from knowwhen.evidence.parsed import Cues as Cues  # FORWARD
from knowwhen.evidence.parsed import ParsedRecord as Reading  # noqa  # FORWARD
