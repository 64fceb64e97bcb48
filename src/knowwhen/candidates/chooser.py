"""A local model that picks among candidates, with whatever was fitted to make it honest."""

import hashlib
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from knowwhen import candidates as defaults
from knowwhen.calibrators.checkpoints import Checkpoints
from knowwhen.calibrators.storage import damaged, open_folder, save_folder
from knowwhen.candidates import calibration
from knowwhen.candidates.files import QuestionFile
from knowwhen.candidates.labels import lesson_from, right_candidates, warn_of_absent_references
from knowwhen.candidates.questions import Asker, Question, template_of
from knowwhen.candidates.recipe import (
    CHOOSER,
    MOST_CANDIDATES,
    MOST_ORDERS,
    Calibrated,
    Description,
    Paraphrasing,
    Recipe,
    StoredRoute,
    Tuned,
    label_words,
)
from knowwhen.candidates.results import Chosen, as_row, summarise
from knowwhen.candidates.retrieval import Corpus
from knowwhen.candidates.scoring import CandidateScorer
from knowwhen.candidates.slates import Slate
from knowwhen.errors import InputError, KnowwhenWarning, check_range, look_up, warn
from knowwhen.files import StrPath
from knowwhen.grading import GRADERS
from knowwhen.models.memory import within_memory
from knowwhen.models.specs import Endpoint, LocalModel
from knowwhen.models.translation import BackTranslator
from knowwhen.records.fields import is_blank
from knowwhen.records.sources import Source
from knowwhen.stats.arrays import Bools, Floats
from knowwhen.version import __version__

if TYPE_CHECKING:
    from knowwhen.models.likelihoods import Reader
WEIGHTS, TREES, CORPUS = "weights.safetensors", "trees.txt", "corpus.gz"
FEWEST_QUESTIONS = {"temperature": 10, "tree": 50}


class Chooser:
    """Scores a question's options, spans of its passage, or the model's own best answers.

    Args:
        template: Your own prompt, as text or a file.
        labels: Classes to choose from in every row, perhaps each with its own words.
        candidates: How many spans or answers to keep.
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
        candidates: int = defaults.DEFAULT_CANDIDATES,
        orders: int = 1,
        paraphrase: Paraphrasing | None = None,
        corpus: Source | None = None,
        grader: str = "auto",
        checkpoints: StrPath | None = None,
    ) -> None:
        defaults.check_extra()
        if isinstance(model, Endpoint):
            raise InputError(
                "Choosing takes a model's weights, which an endpoint hides. Use `generate`."
            )
        check_range("--candidates", candidates, 2, MOST_CANDIDATES)
        check_range("--orders", orders, 1, MOST_ORDERS)
        look_up("grader", grader, GRADERS)
        self._spec = model if isinstance(model, LocalModel) else LocalModel(str(model))
        prompt = template_of(template)
        if prompt and corpus is not None and "context" not in prompt.places:
            raise InputError("--template has no {context} for the passage from --corpus. Add it.")
        if prompt and orders > 1 and "choices" not in prompt.places:
            raise InputError("--template has no {choices} for --orders to rotate. Add it.")
        route = paraphrase.route() if paraphrase else None
        self._recipe = Recipe(
            model=self._spec.name,
            chat=self._spec.chat,
            template=prompt.text if prompt else None,
            labels=label_words(labels),
            candidates=candidates,
            orders=orders,
            paraphrases=StoredRoute.of(route) if route else None,
            grader=grader,
        )
        self._translator = BackTranslator(route) if route else None
        self._corpus = None if corpus is None else Corpus.read(corpus)
        self._checkpoints = Checkpoints(checkpoints)
        self._tuned: Tuned | None = None
        self._calibrated: Calibrated | None = None
        self._tuned_on: list[str] = []
        self._calibrated_on: list[str] = []
        self._weights, self._trees = b"", ""

    @cached_property
    def _reader(self) -> "Reader":
        from knowwhen.candidates.fine_tuning import load_weights
        from knowwhen.models.likelihoods import Reader

        reader = Reader(self._spec)
        if self._tuned:
            load_weights(reader, self._tuned, self._weights)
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
        from knowwhen.candidates import fine_tuning

        kind: Any = look_up("loss", loss, {"softmax": "softmax", "margin": "margin"})
        check_range("--steps", steps, 1, 10**7)
        check_range("--learning-rate", learning_rate, 1e-9, 1)
        check_range("--seed", seed, 0, 2**32 - 1)
        if self._tuned:
            raise InputError("This chooser is fine-tuned already. Start again from its model.")
        file = QuestionFile.read(data, self._recipe).with_references()
        questions = self._ask(file)
        # Options are known without a look at the model, and training uses no paraphrases.
        plain = replace(self._scorer(), translator=None, identity=[self._identity(), "plain"])
        proposed = iter(plain.slates([own for own in questions if not own.options]))
        texts = [list(own.options) or next(proposed).texts for own in questions]
        rights = self._rights(file, questions, texts, "are left out")
        made = (
            lesson_from(*row, self._reader)
            for row in zip(file.records, questions, texts, rights, strict=True)
        )
        if not (lessons := [lesson for lesson in made if lesson]):
            raise InputError(
                f"{file.name}: no question has a right and a wrong candidate to learn from."
            )
        plan = fine_tuning.plan_for(len(lessons), kind, lora, steps, learning_rate, seed)
        reader = vars(self).pop("_reader")  # If training fails, the half-trained model must go.
        self._weights = fine_tuning.fine_tune(reader, lessons, plan, self._checkpoints)
        self._reader, self._tuned, self._tuned_on = reader, plan, file.hashes
        self._calibrated, self._calibrated_on, self._trees = None, [], ""
        return self

    @within_memory()
    def calibrate(
        self, data: Source, *, method: str = defaults.DEFAULT_METHOD, seed: int = 0
    ) -> Self:
        """Fit a `temperature` or a `tree` on questions with references, like those to come."""
        fewest = look_up("method", method, FEWEST_QUESTIONS)
        check_range("--seed", seed, 0, 2**32 - 1)
        file = QuestionFile.read(data, self._recipe).with_references().without(self._tuned_on)
        file.check_enough(fewest, method)
        questions = self._ask(file)
        slates = self._scorer().slates(questions)
        rights = self._rights(file, questions, [own.texts for own in slates], "count as misses")
        if not (coverage := float(np.mean([right.any() for right in rights]))):
            raise InputError(f"{file.name}: no candidate is ever right. Check the references.")
        temperature, trees = None, ""
        if method == "tree":
            trees = calibration.fit_tree(
                self._features(questions, slates), rights, file.groups(), seed
            )
        else:
            temperature = calibration.fit_temperature(slates, rights)
        kinds: list[str] = sorted({question.kind for question in questions})
        if len(kinds) > 1:
            warn(
                f"{file.name} mixes {' and '.join(kinds)}, and one {method} is honest only on "
                "their average. For each kind to be honest, calibrate on it alone."
            )
        name: Any = method
        self._calibrated = Calibrated(
            method=name,
            questions=len(slates),
            coverage=coverage,
            temperature=temperature,
            kinds=kinds,
        )
        self._calibrated_on, self._trees = file.hashes, trees
        return self

    @within_memory()
    def choose(self, data: Source) -> Chosen:
        """Add `answer`, `confidence` and `candidates` to each row, and `correct` where known."""
        file = QuestionFile.read(data, self._recipe)
        file.warn_of_any_among([*self._tuned_on, *self._calibrated_on])
        file.warn(
            [not is_blank(record.row.get("answer")) for record in file.records],
            "there is an 'answer' already, which moves to 'earlier_answer'. If it is the right "
            "answer, name it 'references'. Such rows",
        )
        questions = self._ask(file)
        if (fitted := self._calibrated) and fitted.kinds:
            file.warn(
                [question.kind not in fitted.kinds for question in questions],
                f"the {fitted.method} was fitted on {' and '.join(fitted.kinds)}, and may mislead "
                "on candidates of another kind. Such rows",
            )
        slates = self._scorer().slates(questions)
        file.warn(
            [len(s.texts) == 1 and not q.options for q, s in zip(questions, slates, strict=True)],
            "only one candidate was found, so its probability is 1 and says nothing. Such rows",
        )
        confidences = self._confidences(questions, slates)
        rights = self._rights(file, questions, [own.texts for own in slates], "count as wrong")
        rows = zip(file.records, questions, slates, confidences, rights, strict=True)
        return summarise(
            [as_row(*row, self._recipe) for row in rows], self._tuned, self._calibrated
        )

    def save(self, folder: StrPath) -> None:
        """Write all that was fitted, and the corpus. The model itself is only named."""
        source = Path(self._recipe.model).expanduser()
        model = str(source.resolve()) if source.is_dir() else self._recipe.model
        description = Description(
            package_version=__version__,
            recipe=self._recipe.model_copy(update={"model": model}),
            tuned=self._tuned,
            calibrated=self._calibrated,
            tuned_on=self._tuned_on,
            calibrated_on=self._calibrated_on,
        )
        files = {WEIGHTS: self._weights, TREES: self._trees.encode()}
        files[CORPUS] = self._corpus.to_bytes() if self._corpus else b""
        save_folder(Path(folder), description, {r: own for r, own in files.items() if own}, CHOOSER)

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
        saved, files = open_folder(Path(folder), CHOOSER)
        recipe, is_tree = saved.recipe, saved.calibrated and saved.calibrated.temperature is None
        if (saved.tuned and WEIGHTS not in files) or (is_tree and TREES not in files):
            raise damaged(Path(folder), "it lists too few files", CHOOSER)
        chooser = cls(
            LocalModel(recipe.model, device=device, batch_size=batch_size, chat=recipe.chat),
            paraphrase=recipe.paraphrases.paraphrasing(device, translator_url)
            if recipe.paraphrases
            else None,
            grader=recipe.grader,
            checkpoints=checkpoints,
        )
        chooser._recipe, chooser._tuned, chooser._calibrated = recipe, saved.tuned, saved.calibrated
        chooser._tuned_on, chooser._calibrated_on = saved.tuned_on, saved.calibrated_on
        chooser._weights, chooser._trees = files.get(WEIGHTS, b""), files.get(TREES, b"").decode()
        chooser._corpus = Corpus.from_bytes(files[CORPUS]) if CORPUS in files else None
        return chooser

    @within_memory()
    def _check(self, file: QuestionFile) -> None:
        """Refuse now a row that would be refused after hours of fitting. Its warnings can wait."""
        with warnings.catch_warnings(action="ignore", category=KnowwhenWarning):
            self._ask(file)

    def _ask(self, file: QuestionFile) -> list[Question]:
        return Asker(self._recipe, self._reader, self._corpus).ask(file.records)

    def _identity(self) -> object:
        return [self._recipe.model_dump(), hashlib.sha256(self._weights).hexdigest()]

    def _scorer(self) -> CandidateScorer:
        most = self._recipe.candidates
        return CandidateScorer(
            self._reader, most, self._translator, self._checkpoints, self._identity()
        )

    def _rights(
        self, file: QuestionFile, questions: list[Question], texts: list[list[str]], fate: str
    ) -> list[Bools]:
        rights = [
            right_candidates(record, question, own, self._recipe)
            if record.references
            else np.zeros(len(own), bool)
            for record, question, own in zip(file.records, questions, texts, strict=True)
        ]
        warn_of_absent_references(file.records, questions, rights, fate)
        return rights

    def _features(self, questions: list[Question], slates: list[Slate]) -> list[Floats]:
        return list(map(calibration.tree_features, slates, self._scorer().input_scores(questions)))

    def _confidences(self, questions: list[Question], slates: list[Slate]) -> list[Floats]:
        fitted = self._calibrated
        if fitted is None:
            return [slate.probabilities for slate in slates]
        if fitted.temperature is None:
            return calibration.with_tree(self._features(questions, slates), self._trees)
        return [
            calibration.with_temperature(own, fitted.temperature, fitted.coverage) for own in slates
        ]
