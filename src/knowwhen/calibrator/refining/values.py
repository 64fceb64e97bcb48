from knowwhen.calibrator.groups import fit_adjustments as fit_adjustments  # noqa  # FORWARD
from knowwhen.calibrator.groups import value_of as value_of  # FORWARD
from knowwhen.calibrator.groups import shown as shown  # FORWARD
