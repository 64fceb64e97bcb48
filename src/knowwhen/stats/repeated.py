from knowwhen.stats.estimates import METRICS as METRICS  # FORWARD
from knowwhen.stats.estimates import Runs as Runs  # FORWARD
from knowwhen.stats.estimates import goodness as goodness  # FORWARD
