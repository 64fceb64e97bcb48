from knowwhen.stats.estimates import MetricEstimates as Metrics  # noqa  # FORWARD
from knowwhen.stats.estimates import summarise as summarise  # FORWARD
from knowwhen.stats.estimates import estimate_brier as estimate_brier  # FORWARD
from knowwhen.stats.estimates import estimate_ece as estimate_ece  # FORWARD
from knowwhen.stats.estimates import estimate_auroc as estimate_auroc  # FORWARD
from knowwhen.stats.estimates import brier_gain as brier_gain  # FORWARD
