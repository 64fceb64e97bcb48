"""Every task, by the name that users give it."""

from knowwhen.report.tasks.classification import ASPECT_SENTIMENT, TEXT_CLASSIFICATION, TEXT_PAIRS
from knowwhen.report.tasks.generation import SUMMARIZATION, TRANSLATION
from knowwhen.report.tasks.language_modeling import LANGUAGE_MODELING
from knowwhen.report.tasks.link_prediction import LINK_PREDICTION
from knowwhen.report.tasks.question_answering import CLOZE, EXTRACTIVE_QA, MULTIPLE_CHOICE, OPEN_QA
from knowwhen.report.tasks.spans import CHUNKING, NER, WORD_SEGMENTATION
from knowwhen.report.tasks.tagging import POS_TAGGING

DEFAULT_TASK = "open-qa"
TASKS = {
    "open-qa": OPEN_QA,
    "extractive-qa": EXTRACTIVE_QA,
    "multiple-choice": MULTIPLE_CHOICE,
    "cloze": CLOZE,
    "text-classification": TEXT_CLASSIFICATION,
    "text-pair-classification": TEXT_PAIRS,
    "aspect-sentiment": ASPECT_SENTIMENT,
    "ner": NER,
    "chunking": CHUNKING,
    "pos-tagging": POS_TAGGING,
    "word-segmentation": WORD_SEGMENTATION,
    "summarization": SUMMARIZATION,
    "translation": TRANSLATION,
    "language-modeling": LANGUAGE_MODELING,
    "kg-link-prediction": LINK_PREDICTION,
}
# What ExplainaBoard's users, and the headers of its files, call them.
OTHER_NAMES = {
    "qa-open-domain": "open-qa",
    "qa-extractive": "extractive-qa",
    "question-answering-extractive": "extractive-qa",
    "qa-multiple-choice": "multiple-choice",
    "cloze-multiple-choice": "cloze",
    "cloze-generative": "cloze",
    "aspect-based-sentiment-classification": "aspect-sentiment",
    "named-entity-recognition": "ner",
    "machine-translation": "translation",
    "conditional-generation": "translation",
    "kg-link-tail-prediction": "kg-link-prediction",
}
