from knowwhen.stats.estimates import METRICS  # noqa  # FORWARD
from knowwhen.stats.estimates import Runs  # noqa  # FORWARD
from knowwhen.stats.estimates import goodness  # noqa  # FORWARD
