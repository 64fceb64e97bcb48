"""The tasks that a report can be about. Each has its files, metrics and features."""

from knowwhen.report.tasks import (
    answering,
    classification,
    generation,
    language_modeling,
    link_prediction,
    spans,
    tagging,
)

DEFAULT_TASK = "open-qa"
TASKS = {
    "open-qa": answering.OPEN_QA,
    "extractive-qa": answering.EXTRACTIVE_QA,
    "multiple-choice": answering.MULTIPLE_CHOICE,
    "cloze": answering.CLOZE,
    "text-classification": classification.TEXT_CLASSIFICATION,
    "text-pair-classification": classification.TEXT_PAIRS,
    "aspect-sentiment": classification.ASPECT_SENTIMENT,
    "ner": spans.NER,
    "chunking": spans.CHUNKING,
    "pos-tagging": tagging.POS_TAGGING,
    "word-segmentation": spans.WORD_SEGMENTATION,
    "summarization": generation.SUMMARIZATION,
    "translation": generation.TRANSLATION,
    "language-modeling": language_modeling.LANGUAGE_MODELING,
    "kg-link-prediction": link_prediction.LINK_PREDICTION,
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
