"""A local model that picks among candidates, with whatever was fitted to make it honest."""

import hashlib
import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from knowwhen.errors import InputError, KnowwhenWarning, check_range, look_up, setting
from knowwhen.grading.rules.registry import GRADERS
from knowwhen.lab.choosing import DEFAULT_KEPT, DEFAULT_METHOD, calibration
from knowwhen.lab.choosing.files import QuestionFile
from knowwhen.lab.choosing.fitted import (
    MOST_CANDIDATES,
    MOST_ORDERS,
    ChooserRecipe,
    ChooserState,
    StoredParaphrasing,
    TuningRun,
    label_words,
)
from knowwhen.lab.choosing.labels import right_candidates, training_questions
from knowwhen.lab.choosing.questions import Question, QuestionBuilder, template_of
from knowwhen.lab.choosing.results import Chosen, as_row, summarise
from knowwhen.lab.choosing.retrieval import Corpus
from knowwhen.lab.choosing.scoring import CandidateScorer
from knowwhen.lab.translation import BackTranslator, Paraphrasing
from knowwhen.models.specs import Endpoint, LocalModel, check_can_run
from knowwhen.models.torch.memory import within_memory
from knowwhen.records.fields import is_blank
from knowwhen.records.sources import Source
from knowwhen.storage.checkpoints import Checkpoints
from knowwhen.storage.files import StrPath

if TYPE_CHECKING:
    from knowwhen.models.torch.likelihoods import LikelihoodModel

RATE_IN_FULL, RATE_WITH_LORA = 1e-4, 5e-4


class Chooser:
    """An open model that picks among candidate answers, and gives each a probability.

    The candidates are a row's `choices`, or else spans of its `context`, or else the model's own
    best answers. `fine_tune` and `calibrate` make the probabilities honest (Jiang et al. 2021).

    Args:
        model: A causal or encoder-decoder model that runs on this machine.
        template: Your own prompt, as text or a file, with places such as `{question}`.
        labels: Classes to choose from in every row, perhaps each with the words that stand for it.
        keep: How many spans or answers to keep.
        orders: In how many rotations to show the options. Their probabilities are averaged.
        paraphrase: How to reword the candidates. Each then gets the sum over its wordings.
        corpus: Passages, of which the best for each question is added to it.
        grader: The rule that judges spans and answers.
        checkpoints: A folder in which work is kept, so that a killed run can go on.

    Raises:
        InputError: A setting is unusable, the model is an endpoint, or PyTorch is not installed.

    Example:
        >>> chooser = knowwhen.Chooser("causal-model", template="{text} is in", labels=["A", "B"])
        >>> chooser.choose([{"text": "Oslo"}]).rows[0]["choices"]
        ['A', 'B']
    """

    def __init__(
        self,
        model: LocalModel | StrPath,
        *,
        template: StrPath | None = None,
        labels: Sequence[str] | Mapping[str, str | Sequence[str]] | None = None,
        keep: int = DEFAULT_KEPT,
        orders: int = 1,
        paraphrase: Paraphrasing | None = None,
        corpus: Source | None = None,
        grader: str = "auto",
        checkpoints: StrPath | None = None,
    ) -> None:
        if isinstance(model, Endpoint):
            raise InputError(
                "Choosing takes a model's weights, which an endpoint hides. Use `generate`."
            )
        check_range(setting("keep"), keep, 2, MOST_CANDIDATES)
        check_range(setting("orders"), orders, 1, MOST_ORDERS)
        look_up("grader", grader, GRADERS)
        self._spec = model if isinstance(model, LocalModel) else LocalModel(str(model))
        check_can_run(self._spec)
        prompt, lacks = template_of(template), f"{setting('template')} has no"
        if prompt and corpus is not None and "context" not in prompt.places:
            raise InputError(
                f"{lacks} {{context}} for the passage from {setting('corpus')}. Add it."
            )
        if prompt and orders > 1 and "choices" not in prompt.places:
            raise InputError(f"{lacks} {{choices}} for {setting('orders')} to rotate. Add it.")
        recipe = ChooserRecipe(
            model=self._spec.name,
            chat=self._spec.chat,
            template=prompt.text if prompt else None,
            labels=label_words(labels),
            candidates=keep,
            orders=orders,
            paraphrases=StoredParaphrasing.of(paraphrase) if paraphrase else None,
            grader=grader,
        )
        self._fitted = ChooserState(recipe, None if corpus is None else Corpus.read(corpus))
        self._translator = BackTranslator(paraphrase) if paraphrase else None
        self._checkpoints = Checkpoints(checkpoints)

    @property
    def _recipe(self) -> ChooserRecipe:
        return self._fitted.recipe

    @cached_property
    def _reader(self) -> "LikelihoodModel":
        """The model, loaded on first use, with any fine-tuned weights."""
        from knowwhen.lab.choosing.fine_tuning import load_weights
        from knowwhen.models.torch.likelihoods import LikelihoodModel

        reader = LikelihoodModel(self._spec)
        if self._fitted.tuned:
            load_weights(reader, self._fitted.tuned, self._fitted.weights)
        return reader

    @within_memory()
    def fine_tune(
        self,
        data: Source,
        *,
        loss: str = "margin",
        lora: bool = False,
        steps: int | None = None,
        learning_rate: float | None = None,
        seed: int = 0,
    ) -> Self:
        """Train the model so that its right candidates outscore the wrong ones.

        This drops any calibration. Calibrate afterwards, on other questions.

        Args:
            data: Questions with `references`, as a file or rows.
            loss: `margin` or `softmax`.
            lora: Train small adapters, and not all the weights.
            steps: How many steps of eight questions to take. By default, one pass.
            learning_rate: At its peak. By default 0.0001, or 0.0005 with `lora`.
            seed: The seed of the order of the questions, and of the adapters.

        Returns:
            This chooser.

        Raises:
            InputError: The chooser is fine-tuned already, no question has both a right and a wrong
                candidate, or training diverges or runs out of memory.

        Example:
            >>> rows = [
            ...     {"question": f"{n} is", "choices": ["even", "odd"], "references": "AB"[n % 2]}
            ...     for n in range(10)
            ... ]
            >>> chooser = knowwhen.Chooser("causal-model").fine_tune(rows[:8], steps=1)
            >>> "fine-tuned with the margin loss" in chooser.choose(rows[8:]).summary
            True
        """
        from knowwhen.lab.choosing import fine_tuning

        kind: Any = look_up("loss", loss, {"softmax": "softmax", "margin": "margin"})
        check_range(setting("steps"), steps, 1, 10**7)
        check_range(setting("learning_rate"), learning_rate, 1e-9, 1)
        check_range(setting("seed"), seed, 0, 2**32 - 1)
        if self._fitted.tuned:
            raise InputError("This chooser is fine-tuned already. Start again from its model.")
        file = QuestionFile.read(data, self._recipe).with_references()
        questions = self._ask(file)
        # Options are known without a look at the model, and training uses no paraphrases.
        scorer = self._scorer()
        plain = replace(scorer, translator=None, identity=[scorer.identity, "plain"])
        proposed = iter(plain.slates([question for question in questions if not question.options]))
        texts = [list(question.options) or next(proposed).texts for question in questions]
        examples = training_questions(file, questions, texts, self._reader)
        plan = TuningRun(
            loss=kind,
            lora=lora,
            steps=steps or math.ceil(len(examples) / fine_tuning.QUESTIONS_IN_A_STEP),
            learning_rate=learning_rate or (RATE_WITH_LORA if lora else RATE_IN_FULL),
            seed=seed,
            questions=len(examples),
        )
        # The cached model is taken out, so that a failure leaves no half-trained one behind.
        reader = vars(self).pop("_reader")
        weights = fine_tuning.fine_tune(reader, examples, plan, self._checkpoints)
        self._reader, corpus, seen = reader, self._fitted.corpus, tuple(file.hashes)
        self._fitted = ChooserState(self._recipe, corpus, plan, weights, tuned_on=seen)
        return self

    @within_memory()
    def calibrate(self, data: Source, *, method: str = DEFAULT_METHOD, seed: int = 0) -> Self:
        """Fit what turns the model's probabilities into honest confidences.

        Args:
            data: Questions with `references`, like those to come. Any that were fine-tuned on
                are left out.
            method: `temperature`, which takes at least 10 questions, or `tree`, which takes 50.
            seed: The seed of the trees.

        Returns:
            This chooser.

        Raises:
            InputError: There are too few questions, or no candidate is ever right.

        Example:
            >>> rows = [
            ...     {"question": f"{n} is", "choices": ["even", "odd"], "references": "AB"[n % 2]}
            ...     for n in range(10)
            ... ]
            >>> chooser = knowwhen.Chooser("causal-model").calibrate(rows)
            >>> new = {"question": "11 is", "choices": ["even", "odd"]}
            >>> "come from a temperature" in chooser.choose([new]).summary
            True
        """
        calibration.check_settings(method, seed)
        file = QuestionFile.read(data, self._recipe).with_references()
        file = file.without(self._fitted.tuned_on)
        calibration.check_enough(file, method)
        questions, scorer = self._ask(file), self._scorer()
        slates = scorer.slates(questions)
        texts = [slate.texts for slate in slates]
        rights = right_candidates(file, questions, texts, "count as misses")
        inputs = scorer.input_scores(questions) if method == "tree" else None
        calibrated, trees = calibration.fit(file, questions, slates, rights, inputs, seed)
        self._fitted = replace(
            self._fitted, calibrated=calibrated, trees=trees, calibrated_on=tuple(file.hashes)
        )
        return self

    @within_memory()
    def choose(self, data: Source) -> Chosen:
        """Answer each question with its best candidate.

        Args:
            data: Questions, as a file or rows. References are read only after scoring.

        Returns:
            The rows with `answer`, `confidence` and `candidates`, and a summary.

        Raises:
            InputError: A row is unusable or too long for the model, or memory runs out.

        Example:
            >>> question = {"question": "Capital of Italy?", "choices": ["Oslo", "Rome"]}
            >>> (row,) = knowwhen.Chooser("causal-model").choose([question]).rows
            >>> row["answer"] in question["choices"] and row["confidence"] >= 0.5
            True
        """
        file = QuestionFile.read(data, self._recipe)
        fitted, calibrated = self._fitted, self._fitted.calibrated
        flatters = "this question was fitted on, so figures on it flatter. Such rows"
        file.warn(file.among(fitted.tuned_on + fitted.calibrated_on), flatters)
        file.warn(
            [not is_blank(record.row.get("answer")) for record in file.records],
            "there is an 'answer' already, which moves to 'earlier_answer'. If it is the right "
            "answer, name it 'references'. Such rows",
        )
        questions, scorer = self._ask(file), self._scorer()
        if calibrated:
            file.warn(
                [question.kind not in calibrated.kinds for question in questions],
                f"the {calibrated.method} was fitted on {' and '.join(calibrated.kinds)}, and may "
                "mislead on candidates of another kind. Such rows",
            )
        slates = scorer.slates(questions)
        file.warn(
            [len(s.texts) == 1 and not q.options for q, s in zip(questions, slates, strict=True)],
            "only one candidate was found, so its probability is 1 and says nothing. Such rows",
        )
        inputs = scorer.input_scores(questions) if fitted.trees else []
        confidences = calibration.confidences(fitted, slates, inputs)
        texts = [slate.texts for slate in slates]
        rights = right_candidates(file, questions, texts, "count as wrong")
        rows = zip(file.records, questions, slates, confidences, rights, strict=True)
        return summarise([as_row(*row, self._recipe) for row in rows], fitted)

    def save(self, folder: StrPath) -> None:
        """Write the settings, the corpus and all that was fitted. The model is only named.

        Args:
            folder: Where to write. An earlier chooser there is replaced.

        Raises:
            InputError: The folder cannot be written.

        Example:
            >>> knowwhen.Chooser("causal-model", orders=2).save("chooser")
        """
        self._fitted.save(Path(folder))

    @classmethod
    def load(
        cls,
        folder: StrPath,
        *,
        device: str | None = None,
        batch_size: int = LocalModel.batch_size,
        translator_url: str | None = None,
        checkpoints: StrPath | None = None,
    ) -> Self:
        """Open a chooser that `save` or `knowwhen choose` wrote.

        Args:
            folder: The chooser's folder.
            device: `cpu`, `cuda`, `cuda:1` or `mps`. By default, the best there is.
            batch_size: The most prompts that the model reads at once.
            translator_url: The translator's address, if it paraphrases through an endpoint. A
                folder alone never decides where your key is sent.
            checkpoints: A folder in which work is kept, so that a killed run can go on.

        Returns:
            The chooser. Its model is loaded when it is first needed.

        Raises:
            InputError: The folder is damaged or of a newer version, or needs `translator_url`.

        Example:
            >>> knowwhen.Chooser("causal-model", labels=["no", "yes"]).save("chooser")
            >>> chooser = knowwhen.Chooser.load("chooser")
            >>> chooser.choose([{"question": "Is Rome old?"}]).rows[0]["choices"]
            ['no', 'yes']
        """
        fitted = ChooserState.load(Path(folder))
        recipe, route = fitted.recipe, fitted.recipe.paraphrases
        spec = LocalModel(recipe.model, device=device, batch_size=batch_size, chat=recipe.chat)
        paraphrase = route.paraphrasing(spec, translator_url) if route else None
        chooser = cls(spec, paraphrase=paraphrase, grader=recipe.grader, checkpoints=checkpoints)
        chooser._fitted = fitted
        return chooser

    def _ask(self, file: QuestionFile) -> list[Question]:
        """Build the prompts of a file's questions."""
        return QuestionBuilder(self._recipe, self._reader, self._fitted.corpus).build(file.records)

    def _scorer(self) -> CandidateScorer:
        identity = [self._recipe.model_dump(), hashlib.sha256(self._fitted.weights).hexdigest()]
        most = self._recipe.candidates
        return CandidateScorer(self._reader, most, self._translator, self._checkpoints, identity)


@within_memory()
def fit_and_choose(
    chooser: Chooser,
    questions: Path,
    *,
    calibrate_on: Path | None,
    train_on: Path | None,
    method: str,
    tuning: dict[str, Any],
    limit: int | None,
    seed: int,
) -> Chosen:
    """Do the work of `knowwhen choose`, checking all that can fail before anything is fitted.

    `tuning` has the arguments of `Chooser.fine_tune`, and is empty if there is to be none.
    """
    calibration.check_settings(method, seed)
    check_range(setting("limit"), limit, 1, math.inf)
    asked = QuestionFile.read(questions, chooser._recipe, limit)
    held_out, train = (
        path and QuestionFile.read(path, chooser._recipe).with_references()
        for path in (calibrate_on, train_on)
    )
    if tuning and held_out and not train:
        train, held_out = held_out.split(seed)
    if held_out:
        held_out = held_out.without(train.hashes if train else [])
        calibration.check_enough(held_out, method)
    # A row that would be refused after hours of fitting is refused now. Its warnings can wait.
    with warnings.catch_warnings(action="ignore", category=KnowwhenWarning):
        if train and held_out:
            chooser._ask(held_out)
        if train or held_out:
            chooser._ask(asked)
    if train:
        chooser.fine_tune(train, seed=seed, **tuning)
    if held_out:
        chooser.calibrate(held_out, method=method, seed=seed)
    return chooser.choose(asked)
