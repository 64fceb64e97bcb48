"""UQLM's scorers, weighted by its `Tuner` and calibrated by its `ScoreCalibrator`.

These are the parts of `UQEnsemble`, which cannot itself take a varying number of samples or a
stated confidence. The latter stands where the ensemble would have a judge's score.
"""

import dbm
from collections.abc import Callable, Iterable, MutableMapping
from copy import copy
from functools import cache, partial

import numpy as np
import optuna
from harness import Columns, Curve, Job, Row, Scorer, best_curve, folds, run, tidied
from sklearn.metrics import roc_auc_score
from uqlm import SemanticEntropy
from uqlm.black_box import ConsistencyScorer, CosineScorer, MatchScorer
from uqlm.calibration import ScoreCalibrator
from uqlm.longform.decomposition import ResponseDecomposer
from uqlm.longform.luq import MatchedUnitScorer
from uqlm.nli import NLI
from uqlm.utils.results import UQResult
from uqlm.utils.tuner import Tuner
from uqlm.white_box.single_logprobs import SingleLogprobsScorer

GRID_STEP = 0.05

Table = dict[str, np.ndarray]
Vectors = MutableMapping[str, bytes]


def answers_and_samples(rows: list[Row]) -> tuple[list[str], list[list[str]]]:
    return [row["answer"] for row in rows], [row["samples"] for row in rows]


def likelihood(rows: list[Row]) -> Columns:
    logprobs = [[{"logprob": value} for value in row["token_logprobs"]] for row in rows]
    whole = SingleLogprobsScorer(["sequence_probability"], length_normalize=False)
    product_of_tokens = whole.evaluate(logprobs)["sequence_probability"]
    return SingleLogprobsScorer().evaluate(logprobs) | {"unnormalised": product_of_tokens}


def stated(rows: list[Row]) -> Columns:
    return {"stated_confidence": [row["stated_confidence"] for row in rows]}


def exact_match(rows: list[Row]) -> Columns:
    answers, samples = answers_and_samples(rows)
    tidy_samples = [[tidied(sample) for sample in drawn] for drawn in samples]
    return {"exact_match": MatchScorer().evaluate(list(map(tidied, answers)), tidy_samples)}


@cache
def cosine_scorer() -> CosineScorer:
    return CosineScorer()


def with_embeddings_of(texts: Iterable[str], known: Vectors) -> CosineScorer:
    """Return a scorer that has embedded each text once, in batches. UQLM embeds row by row."""
    scorer = copy(cosine_scorer())
    distinct = dict.fromkeys(text[: scorer.max_length] for text in texts)
    new = [text for text in distinct if text not in known]
    for text, vector in zip(new, scorer.model.encode(new), strict=True):
        known[text] = vector.tobytes()

    def look_up(*sides: list[str]) -> list[list[np.ndarray]]:
        return [[np.frombuffer(known[text], np.float32) for text in side] for side in sides]

    scorer._get_embeddings = look_up
    return scorer


def cosine(rows: list[Row]) -> Columns:
    return {"cosine_sim": cosine_scorer().evaluate(*answers_and_samples(rows))}


def cosine_in_batches(known: Vectors, rows: list[Row]) -> Columns:
    texts = (text for row in rows for text in (row["answer"], *row["samples"]))
    scorer = with_embeddings_of(texts, known)
    return {"cosine_sim": scorer.evaluate(*answers_and_samples(rows))}


def sentence_cosine(rows: list[Row]) -> Columns:
    """Match each sentence to the nearest in the passages, which stand in for a sampled answer."""
    split = ResponseDecomposer().decompose_sentences
    claims = split([row["answer"] for row in rows])
    sources = split([" ".join(np.atleast_1d(row["context"])) for row in rows])
    scorer = MatchedUnitScorer(consistency_functions=[])
    # As it stands, it would embed the passages again for every sentence of every answer.
    texts = (text for sentences in claims + sources for text in sentences)
    scorer.cosine_scorer = with_embeddings_of(texts, {})
    matches = scorer.evaluate(claims, [[source] for source in sources]).to_dict()["cosine_sim"]
    return {
        "mean_cosine_sim": [np.mean(cosines) if cosines else np.nan for cosines in matches],
        "min_cosine_sim": [min(cosines, default=np.nan) for cosines in matches],
    }


@cache
def entailment_model(name: str) -> NLI:
    """Load a model, and put its labels in the order that UQLM takes for granted."""
    nli = NLI(nli_model_name=name, device="cpu")
    numbers = {label.lower(): number for label, number in nli.model.config.label2id.items()}
    order = [numbers[label] for label in nli.label_mapping]

    def reorder(_model: object, _inputs: object, output) -> None:
        output.logits = output.logits[:, order]

    nli.model.register_forward_hook(reorder)
    return nli


def entailment(model: str, rows: list[Row]) -> Columns:
    nli = entailment_model(model)
    nli.probabilities.clear()
    answers, samples = answers_and_samples(rows)
    pairwise = ConsistencyScorer(nli=nli).evaluate(answers, samples, available_nli_scores={})
    negentropy = np.empty(len(rows))
    counts = np.array([len(drawn) for drawn in samples])
    for count in np.unique(counts):  # It takes the number of samples from the first row.
        alike = np.flatnonzero(counts == count)
        result = SemanticEntropy(nli=nli, use_best=False).score(
            responses=[answers[i] for i in alike],
            sampled_responses=[samples[i] for i in alike],
            show_progress_bars=False,
        )
        negentropy[alike] = result.data["discrete_confidence_scores"]
    wanted = {name: pairwise[name] for name in ("noncontradiction", "entailment")}
    return wanted | {"semantic_negentropy": negentropy}


def calibration(method: str, scores: np.ndarray, correct: np.ndarray) -> Curve:
    def wrapped(values: np.ndarray) -> UQResult:
        return UQResult({"data": {"score": np.clip(values, 0, 1)}})

    calibrator = ScoreCalibrator(method)
    calibrator.fit(wrapped(scores), correct)

    def curve(values: np.ndarray) -> np.ndarray:
        result = wrapped(values)
        calibrator.transform(result)
        return result.data["calibrated_score"]

    return curve


CALIBRATIONS = {method: partial(calibration, method) for method in ("platt", "isotonic")}


def ensemble(
    table: Table, correct: np.ndarray, calibrate_first: bool
) -> Callable[[Table], np.ndarray]:
    curves = {name: calibration("isotonic", table[name], correct) for name in table}

    def members(table: Table) -> np.ndarray:
        return np.array([curves[n](table[n]) if calibrate_first else table[n] for n in curves])

    weights = [1.0]
    if len(table) > 1:
        tuned = Tuner().tune_params(members(table), correct, "roc_auc", step_size=GRID_STEP)
        weights = tuned["weights"]
    return lambda table: np.average(members(table), axis=0, weights=weights)


def cross_validated_auroc(table: Table, correct: np.ndarray, calibrate_first: bool) -> float:
    def rows_of(mask: np.ndarray) -> Table:
        return {name: column[mask] for name, column in table.items()}

    figures = []
    for inside, outside in folds(len(correct)):
        combine = ensemble(rows_of(inside), correct[inside], calibrate_first)
        figures.append(roc_auc_score(correct[outside], combine(rows_of(outside))))
    return float(np.mean(figures))


def enter(job: Job, tool: str, scorers: list[Scorer]) -> None:
    train, test = {}, {}
    for scorer in scorers:
        job.cost(scorer)  # First, so that the memory is not that of a shortcut.
        train |= job.scores(scorer, "train")
        test |= job.scores(scorer, "test")
    if job.args.no_labels:  # As `UQEnsemble` is until it is tuned.
        job.enter(tool, np.mean(list(test.values()), axis=0), scorers, "equal weights")
        return
    choices = (False, True) if len(train) > 1 else (False,)
    calibrate_first = max(choices, key=partial(cross_validated_auroc, train, job.correct))
    combine = ensemble(train, job.correct, calibrate_first)
    method, curve = best_curve(CALIBRATIONS, combine(train), job.correct)
    settings = f"{', '.join(train)}{', each calibrated' if calibrate_first else ''}; {method}"
    job.enter(tool, curve(combine(test)), scorers, settings)


def work(job: Job) -> None:
    # Logs share texts, so the shortcut keeps embeddings beside all the tracks.
    with dbm.open(str(job.scratch.parents[1].with_name("uqlm-embeddings")), "c") as known:
        cosine_alone = Scorer("cosine", "samples", cosine, partial(cosine_in_batches, known))
        scorers = [
            Scorer("likelihood", "token_logprobs", likelihood),
            Scorer("stated", "stated_confidence", stated),
            Scorer("exact-match", "samples", exact_match),
            cosine_alone,
            Scorer("sentence-cosine", "context", sentence_cosine),
        ]
        if job.args.nli:
            scorers.append(Scorer(job.args.nli, "samples", partial(entailment, job.args.nli)))
            enter(job, "UQLM with entailment", job.usable(scorers))
        else:
            enter(job, "UQLM", job.usable(scorers))
            if job.usable([cosine_alone]):
                enter(job, "UQLM's cosine alone", [cosine_alone])


if __name__ == "__main__":
    # The tuner takes no seed.
    create_study = optuna.create_study
    optuna.create_study = lambda: create_study(sampler=optuna.samplers.TPESampler(seed=0))
    run(work)
