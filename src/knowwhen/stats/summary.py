from knowwhen.stats.estimates import MetricEstimates as Metrics  # noqa  # FORWARD
from knowwhen.stats.estimates import summarise  # noqa  # FORWARD
from knowwhen.stats.estimates import estimate_brier  # noqa  # FORWARD
from knowwhen.stats.estimates import estimate_ece  # noqa  # FORWARD
from knowwhen.stats.estimates import estimate_auroc  # noqa  # FORWARD
from knowwhen.stats.estimates import brier_gain  # noqa  # FORWARD
