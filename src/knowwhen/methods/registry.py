"""The calibration methods, by the name that `--method` takes."""

from knowwhen.methods.apricot.member import JointScorer, fit_joint
from knowwhen.methods.apricot.scorer import ApricotScorer
from knowwhen.methods.apricot.training import fit_apricot
from knowwhen.methods.baselines import baseline, isotonic, platt
from knowwhen.methods.method import Method
from knowwhen.methods.raw_signals import AGREEMENT, LIKELIHOOD, STATED
from knowwhen.methods.stacked.scorer import StackedScorer
from knowwhen.methods.stacked.training import fit_stacked

METHODS = {
    "constant": baseline(None),
    "likelihood": baseline(LIKELIHOOD),
    "platt": baseline(LIKELIHOOD, platt),
    "isotonic": baseline(LIKELIHOOD, isotonic),
    "verbalized": baseline(STATED),
    "agreement": baseline(AGREEMENT),
    "apricot-binary": Method(fit_apricot, ApricotScorer.from_files, fine_tunes=True),
    "apricot": Method(fit_apricot, ApricotScorer.from_files, fine_tunes=True, clusters=True),
    "stacked": Method(fit_stacked, StackedScorer.from_files, stacks=True),
    "stacked-apricot": Method(fit_joint, JointScorer.from_files, stacks=True, fine_tunes=True),
}
