"""Which way a cue is known to point, before any label is seen.

Learners shrink towards these weights, in log-odds for a standard deviation of the cue. They are
round figures, not fitted ones, and a few hundred labels that disagree overrule them.
"""

STRONG, FAIR, WEAK = 0.2, 0.1, 0.05

DIRECTIONS: dict[str, dict[str, float]] = {
    "likelihood": {"value": FAIR, "certainty": STRONG},
    "tokens": {
        **dict.fromkeys(("whole", "whole_certainty", "weakest", "first_certainty"), FAIR),
        "first": WEAK,
    },
    "stated": {"value": STRONG, "certainty": FAIR},
    "signals.p_true": {"value": STRONG, "certainty": STRONG},
    "signals.margin_min": {"value": FAIR},
    "signals.margin_mean": {"value": FAIR},
    "signals.entropy_mean": {"value": -FAIR},
    "agreement": {
        "overlap": STRONG,
        **dict.fromkeys(("agreeing", "covering", "covered", "spelling", "figures"), FAIR),
        **dict.fromkeys(("best_overlap", "worst_overlap"), FAIR),
    },
    "consensus": {
        "same": STRONG,
        **dict.fromkeys(("states_theirs", "surely_same"), FAIR),
        **dict.fromkeys(("entropy", "surely_other"), -WEAK),
    },
    "sample_entailment": {"follows": FAIR, "contradicts": -FAIR},
    "support": {
        **dict.fromkeys(("doubt", "new_share_worst_few"), -STRONG),
        **dict.fromkeys(("new_terms", "new_run_worst_few", "apart_worst_few"), -FAIR),
        **dict.fromkeys(("new_figures", "new_names", "unsupported_share"), -WEAK),
    },
    "context_closeness": {"distant_and_new_worst_few": -FAIR},
    "context_entailment": {"follows": FAIR, "unproven": -FAIR, "contradicts_most": -WEAK},
    "hedging": dict.fromkeys(("hedges", "refusal", "negations", "contrasts"), -WEAK),
    "form": {
        **dict.fromkeys(("only_echoes", "figure_missing", "alternatives"), -WEAK),
        "whole_number": WEAK,
    },
    "answer_closeness": {"gist": WEAK},
    "breakdown": {"repeats": -WEAK},
    "reasoning": {
        **dict.fromkeys(("concludes", "figure_reached", "ends_in_answer"), FAIR),
        **dict.fromkeys(("gives_up", "length", "wrong_sums", "results_wasted"), -FAIR),
        **dict.fromkeys(("givens_unused", "givens_in_no_sum", "from_nowhere"), -WEAK),
        **dict.fromkeys(("nothing_new", "repeats", "hedges", "contrasts"), -WEAK),
        "option_final_lead": WEAK,
    },
}


def direction(cue_set: str, cue: str) -> float:
    return DIRECTIONS.get(cue_set, {}).get(cue, 0.0)
