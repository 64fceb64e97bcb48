from knowwhen.evidence.sources.agreement import AgreementSource
from knowwhen.evidence.topics import AGREEMENT as AGREEMENT  # FORWARD

# TEMPORARY: the cascade can call `sources.agreement.sample_cues`.
CUE_SETS = {name: (s.topic, s.measure) for name, s in AgreementSource.cue_sets.items() if s.measure}
