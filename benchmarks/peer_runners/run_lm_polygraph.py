"""LM-Polygraph's best estimator on the training rows, through its best normaliser.

It has no way to combine estimators. The answer is put among the samples, since most of its
consistency estimators look at those alone.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from itertools import product
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from harness import Columns, Curve, Job, Row, Scorer, best_curve, run, tidied
from lm_polygraph import estimators
from lm_polygraph.estimators.estimator import Estimator
from lm_polygraph.normalizers.binned_pcc import BinnedPCCNormalizer
from lm_polygraph.normalizers.isotonic_pcc import IsotonicPCCNormalizer
from lm_polygraph.stat_calculators.greedy_cross_encoder_similarity import (
    GreedyCrossEncoderSimilarityMatrixCalculator,
)
from lm_polygraph.stat_calculators.semantic_matrix import SemanticMatrixCalculator
from scipy.special import expit
from sentence_transformers import CrossEncoder
from sklearn.metrics import roc_auc_score
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

GRAPH_ESTIMATORS = (estimators.DegMat, estimators.EigValLaplacian, estimators.Eccentricity)
OVERLAPS = ("rouge1", "rouge2", "rougeL", "BLEU")
ON_CPU = SimpleNamespace(device=lambda: "cpu")  # All that a calculator asks of the LLM.

Stats = dict[str, Any]
Pair = tuple[str, str]


def estimate(
    members: Sequence[Estimator], stats_of: Callable[[Row], Stats], rows: list[Row]
) -> Columns:
    """Go row by row, as a batch must have equal numbers of samples. Uncertainty is negated."""
    all_stats = [stats_of(row) for row in rows]
    return {str(member): [-member(stats)[0] for stats in all_stats] for member in members}


def likelihoods(row: Row) -> Stats:
    return {"greedy_log_likelihoods": [row["token_logprobs"]]}


def stated(row: Row) -> Stats:
    return {"greedy_texts": [f"Probability: {row['stated_confidence']:f}"]}


def samples(row: Row) -> Stats:
    return {"sample_texts": [[tidied(text) for text in (row["answer"], *row["samples"])]]}


def passages(row: Row) -> Stats:
    """Let the passages stand in for a sampled answer."""
    return {"sample_texts": [[tidied(row["answer"]), tidied(" ".join(np.ravel(row["context"])))]]}


def in_batches(model: str, pairs: Iterable[Pair]) -> Callable[..., np.ndarray]:
    """Run a cross-encoder on all pairs now, and look them up later. LM-Polygraph goes by row."""
    distinct = sorted(set(pairs), key=lambda pair: (len("".join(pair)), pair))
    outputs = dict(zip(distinct, CrossEncoder(model, device="cpu").predict(distinct), strict=True))
    return lambda pairs, **_: np.array([outputs[pair] for pair in pairs])


def entailment_scorer(name: str) -> Scorer:
    members = [
        *(each("NLI_score", side) for each in GRAPH_ESTIMATORS for side in ("entail", "contra")),
        estimators.NumSemSets(),
        estimators.KernelLanguageEntropy(),
        estimators.LUQ(),
    ]
    config = AutoConfig.from_pretrained(name)
    config.label2id = {label.upper(): number for label, number in config.label2id.items()}

    @cache
    def loaded() -> tuple[Any, Any]:
        model = AutoModelForSequenceClassification.from_pretrained(name, config=config)
        return model.eval(), AutoTokenizer.from_pretrained(name)

    def score(model: Any, tokenizer: Any, rows: list[Row]) -> Columns:
        # In place of its own wrapper, which loads only DeBERTa.
        nli = SimpleNamespace(
            deberta=model, deberta_tokenizer=tokenizer, batch_size=32, device="cpu"
        )

        def stats_of(row: Row) -> Stats:
            stats = {"sample_texts": [[row["answer"], *row["samples"]]]}
            return stats | SemanticMatrixCalculator(nli)(stats, [row["question"]], ON_CPU)

        return estimate(members, stats_of, rows)

    def shortcut(rows: list[Row]) -> Columns:
        texts = ([row["answer"], *row["samples"]] for row in rows)
        logits = in_batches(name, (pair for answers in texts for pair in product(answers, answers)))

        def model(pairs: list[Pair]) -> SimpleNamespace:
            return SimpleNamespace(logits=torch.from_numpy(logits(pairs)))

        def tokenizer(pairs: list[Pair], **_: object) -> SimpleNamespace:
            return SimpleNamespace(to=lambda _device: {"pairs": pairs})

        model.config = config
        return score(model, tokenizer, rows)

    return Scorer(name, "samples", lambda rows: score(*loaded(), rows), shortcut)


def cocoa_scorer(name: str) -> Scorer:
    def score(calculator: Any, rows: list[Row]) -> Columns:
        def stats_of(row: Row) -> Stats:
            stats = {"greedy_texts": [row["answer"]], "sample_texts": [row["samples"]]}
            return likelihoods(row) | calculator(stats, [row["question"]], ON_CPU)

        return estimate([estimators.CocoaMSP(), estimators.CocoaPPL()], stats_of, rows)

    def shortcut(rows: list[Row]) -> Columns:
        pairs = [(row["answer"], sample) for row in rows for sample in row["samples"]]
        predict = in_batches(name, pairs + [pair[::-1] for pair in pairs])
        prepared = GreedyCrossEncoderSimilarityMatrixCalculator()
        prepared.crossencoder, prepared.crossencoder_setup = SimpleNamespace(predict=predict), True
        return score(prepared, rows)

    calculator = GreedyCrossEncoderSimilarityMatrixCalculator(cross_encoder_name=name)
    return Scorer(name, "samples", partial(score, calculator), shortcut)


def light_scorers() -> list[Scorer]:
    lexical = [estimators.LexicalSimilarity(metric) for metric in OVERLAPS]
    lexical += [estimator("Jaccard_score") for estimator in GRAPH_ESTIMATORS]
    sources = [
        ("token_logprobs", likelihoods, estimators.MaximumSequenceProbability()),
        ("token_logprobs", likelihoods, estimators.Perplexity()),
        ("stated_confidence", stated, estimators.Verbalized1S(r"Probability: ([\d.]+)")),
        *(("samples", samples, estimator) for estimator in lexical),
        *(("context", passages, estimator) for estimator in lexical),
    ]
    return [
        Scorer(f"{each}-{needs}", needs, partial(estimate, [each], stats_of))
        for needs, stats_of, each in sources
    ]


def cross_encoder_scorers(job: Job) -> list[Scorer]:
    has_likelihoods = all(row.get("token_logprobs") for row in job.train + job.test)
    cocoa = [cocoa_scorer(job.args.sts)] if has_likelihoods else []
    return [entailment_scorer(job.args.nli), *cocoa]


def normalised(kind: type, scores: np.ndarray, correct: np.ndarray, **settings: int) -> Curve:
    normaliser = kind()
    normaliser.fit(correct.astype(float), -scores, **settings)
    return lambda values: normaliser.transform(-values)


def binned(bins: int, scores: np.ndarray, correct: np.ndarray) -> Curve:
    curve = normalised(BinnedPCCNormalizer, scores, correct, num_bins=bins)
    # It sends the lowest uncertainty, and any below that, to the bin of the highest.
    return lambda values: curve(np.minimum(values, np.nextafter(scores.max(), -np.inf)))


CALIBRATIONS = {
    "isotonic PCC": partial(normalised, IsotonicPCCNormalizer),
    **{f"binned PCC, {bins} bins": partial(binned, bins) for bins in (5, 10, 20)},
}


def work(job: Job) -> None:
    scorers = light_scorers() + (cross_encoder_scorers(job) if job.args.nli else [])
    candidates = [
        (scorer, name, column)
        for scorer in job.usable(scorers)
        for name, column in job.scores(scorer, "train").items()
    ]
    scorer, name, train = max(candidates, key=lambda each: roc_auc_score(job.correct, each[2]))
    if job.args.no_labels:  # It has no default, so labels still pick its estimator, in its favour.
        job.enter("LM-Polygraph", expit(job.scores(scorer, "test")[name]), [scorer], name)
        return
    method, curve = best_curve(CALIBRATIONS, train, job.correct)
    tool = "LM-Polygraph with cross-encoders" if job.args.nli else "LM-Polygraph"
    job.enter(tool, curve(job.scores(scorer, "test")[name]), [scorer], f"{name}; {method}")


if __name__ == "__main__":
    run(work)
