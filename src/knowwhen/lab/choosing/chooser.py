"""A local model that picks among candidates, with whatever was fitted to make it honest."""

import hashlib
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from knowwhen.errors import InputError, KnowwhenWarning, check_range, look_up
from knowwhen.grading import GRADERS
from knowwhen.lab import choosing as defaults
from knowwhen.lab.choosing import calibration
from knowwhen.lab.choosing.files import QuestionFile
from knowwhen.lab.choosing.fitted import Fitted
from knowwhen.lab.choosing.labels import lessons_from, right_candidates
from knowwhen.lab.choosing.questions import Asker, Question, template_of
from knowwhen.lab.choosing.recipe import (
    MOST_CANDIDATES,
    MOST_ORDERS,
    Recipe,
    StoredRoute,
    label_words,
)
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
    from knowwhen.models.torch.likelihoods import Reader


class Chooser:
    """Scores a question's options, spans of its passage, or the model's own best answers.

    Args:
        template: Your own prompt, as text or a file.
        labels: Classes to choose from in every row, perhaps each with its own words.
        keep: How many spans or answers to keep.
        orders: In how many rotations to show the options.
        corpus: Passages, of which the best for each question is added to it.
        grader: What judges spans and answers.
        checkpoints: A folder in which work is kept, so that a killed run can go on.
    """

    def __init__(
        self,
        model: LocalModel | StrPath,
        *,
        template: StrPath | None = None,
        labels: Sequence[str] | Mapping[str, str | Sequence[str]] | None = None,
        keep: int = defaults.DEFAULT_KEPT,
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
        check_range("--keep", keep, 2, MOST_CANDIDATES)
        check_range("--orders", orders, 1, MOST_ORDERS)
        look_up("grader", grader, GRADERS)
        self._spec = model if isinstance(model, LocalModel) else LocalModel(str(model))
        check_can_run(self._spec)
        prompt = template_of(template)
        if prompt and corpus is not None and "context" not in prompt.places:
            raise InputError("--template has no {context} for the passage from --corpus. Add it.")
        if prompt and orders > 1 and "choices" not in prompt.places:
            raise InputError("--template has no {choices} for --orders to rotate. Add it.")
        recipe = Recipe(
            model=self._spec.name,
            chat=self._spec.chat,
            template=prompt.text if prompt else None,
            labels=label_words(labels),
            candidates=keep,
            orders=orders,
            paraphrases=StoredRoute.of(paraphrase) if paraphrase else None,
            grader=grader,
        )
        self._fitted = Fitted(recipe, None if corpus is None else Corpus.read(corpus))
        self._translator = BackTranslator(paraphrase) if paraphrase else None
        self._checkpoints = Checkpoints(checkpoints)

    @property
    def _recipe(self) -> Recipe:
        return self._fitted.recipe

    @cached_property
    def _reader(self) -> "Reader":
        from knowwhen.lab.choosing.fine_tuning import load_weights
        from knowwhen.models.torch.likelihoods import Reader

        reader = Reader(self._spec)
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
        """Train on questions with references, by default for one pass. Then calibrate on others."""
        from knowwhen.lab.choosing import fine_tuning

        kind: Any = look_up("loss", loss, {"softmax": "softmax", "margin": "margin"})
        check_range("--steps", steps, 1, 10**7)
        check_range("--learning-rate", learning_rate, 1e-9, 1)
        check_range("--seed", seed, 0, 2**32 - 1)
        if self._fitted.tuned:
            raise InputError("This chooser is fine-tuned already. Start again from its model.")
        file = QuestionFile.read(data, self._recipe).with_references()
        questions = self._ask(file)
        # Options are known without a look at the model, and training uses no paraphrases.
        plain = replace(self._scorer(), translator=None, identity=[self._identity(), "plain"])
        proposed = iter(plain.slates([own for own in questions if not own.options]))
        texts = [list(own.options) or next(proposed).texts for own in questions]
        lessons = lessons_from(file, questions, texts, self._recipe, self._reader)
        plan = fine_tuning.plan_for(len(lessons), kind, lora, steps, learning_rate, seed)
        reader = vars(self).pop("_reader")  # If training fails, the half-trained model must go.
        weights = fine_tuning.fine_tune(reader, lessons, plan, self._checkpoints)
        self._reader, corpus = reader, self._fitted.corpus
        self._fitted = Fitted(self._recipe, corpus, plan, weights, tuned_on=tuple(file.hashes))
        return self

    @within_memory()
    def calibrate(
        self, data: Source, *, method: str = defaults.DEFAULT_METHOD, seed: int = 0
    ) -> Self:
        """Fit a `temperature` or a `tree` on questions with references, like those to come."""
        calibration.check_settings(method, seed)
        file = QuestionFile.read(data, self._recipe).with_references()
        file = file.without(self._fitted.tuned_on)
        calibration.check_enough(file, method)
        questions, scorer = self._ask(file), self._scorer()
        slates = scorer.slates(questions)
        texts = [own.texts for own in slates]
        rights = right_candidates(file, questions, texts, self._recipe, "count as misses")
        inputs = scorer.input_scores(questions) if method == "tree" else None
        calibrated, trees = calibration.fit(file, questions, slates, rights, inputs, seed)
        self._fitted = replace(
            self._fitted, calibrated=calibrated, trees=trees, calibrated_on=tuple(file.hashes)
        )
        return self

    @within_memory()
    def choose(self, data: Source) -> Chosen:
        """Add `answer`, `confidence` and `candidates` to each row, and `correct` where known."""
        file = QuestionFile.read(data, self._recipe)
        fitted, calibrated = self._fitted, self._fitted.calibrated
        file.warn_of_any_among([*fitted.tuned_on, *fitted.calibrated_on])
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
        texts = [own.texts for own in slates]
        rights = right_candidates(file, questions, texts, self._recipe, "count as wrong")
        rows = zip(file.records, questions, slates, confidences, rights, strict=True)
        return summarise([as_row(*row, self._recipe) for row in rows], fitted.tuned, calibrated)

    def save(self, folder: StrPath) -> None:
        """Write all that was fitted, and the corpus. The model itself is only named."""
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
        fitted = Fitted.load(Path(folder))
        recipe, route = fitted.recipe, fitted.recipe.paraphrases
        spec = LocalModel(recipe.model, device=device, batch_size=batch_size, chat=recipe.chat)
        paraphrase = route.paraphrasing(spec, translator_url) if route else None
        chooser = cls(spec, paraphrase=paraphrase, grader=recipe.grader, checkpoints=checkpoints)
        chooser._fitted = fitted
        return chooser

    @within_memory()
    def _check(self, file: QuestionFile) -> None:
        """Refuse now a row that would be refused after hours of fitting. Its warnings can wait."""
        with warnings.catch_warnings(action="ignore", category=KnowwhenWarning):
            self._ask(file)

    def _ask(self, file: QuestionFile) -> list[Question]:
        return Asker(self._recipe, self._reader, self._fitted.corpus).ask(file.records)

    def _identity(self) -> object:
        return [self._recipe.model_dump(), hashlib.sha256(self._fitted.weights).hexdigest()]

    def _scorer(self) -> CandidateScorer:
        most = self._recipe.candidates
        return CandidateScorer(
            self._reader, most, self._translator, self._checkpoints, self._identity()
        )
