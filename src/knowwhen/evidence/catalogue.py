from knowwhen.evidence.cues import AGREEMENT as AGREEMENT  # FORWARD
from knowwhen.evidence.sources.agreement import AgreementSource

# TEMPORARY: the cascade can call `sources.agreement.sample_cues`.
CUE_SETS = {name: (s.topic, s.measure) for name, s in AgreementSource.cue_sets.items() if s.measure}
