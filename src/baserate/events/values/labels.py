"""What a label's value says about each of a model's classifiers."""

import re

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from baserate.config import Model
from baserate.config.inputs import LabelsInput
from baserate.events.values.words import distinct, word

POSITIVE_WORDS = ("1", "true", "t", "yes", "y", "positive")
NEGATIVE_WORDS = ("0", "false", "f", "no", "n", "negative")
NO_LABEL_WORDS = ("", "na", "n/a", "nan", "null", "none")

# Outcomes besides 0 and 1.
UNREADABLE, ABSENT, UNDECIDED = -1, -2, -3


def read_labels(column: pa.Array, model: Model, settings: LabelsInput) -> NDArray[np.int8]:
    """An outcome for each record (down) and classifier (across)."""
    meanings = dict.fromkeys(NO_LABEL_WORDS, ABSENT)
    if not model.classes:
        meanings |= dict.fromkeys(POSITIVE_WORDS, 1) | dict.fromkeys(NEGATIVE_WORDS, 0)
        meanings |= dict.fromkeys(map(word, settings.positive), 1)
    meanings |= dict.fromkeys(map(word, settings.negative), 0)
    meanings |= dict.fromkeys(map(word, settings.unlabelled), UNDECIDED)
    written, codes = distinct(column)
    values = [word(value or "") for value in written]
    if model.classes:
        outcomes = [_of_classes(value, model, meanings) for value in values]
    else:
        outcomes = [[meanings.get(whole(one), UNREADABLE)] for one in values]
    return np.array(outcomes, np.int8).take(codes, axis=0)


def whole(value: str) -> str:
    """1.00, 1,0 and 1e+00 are all 1."""
    return re.sub(r"^(-?\d+)([.,]0+)?(e[+-]?0+)?$", r"\1", value)


def _of_classes(value: str, model: Model, meanings: dict[str, int]) -> list[int]:
    classes = [word(name) for name in model.classes]
    if value in classes:
        return [int(value == name) for name in classes]
    if value in meanings:
        return [meanings[value]] * len(classes)
    # A list as JSON or Python writes it, or as people type it in a cell.
    named = {word(part.strip(" '\"")) for part in re.split("[,;|]", value.strip("[]{}"))} - {""}
    if not named <= set(classes) or (len(named) != 1 and not model.multilabel):
        return [UNREADABLE] * len(classes)
    return [int(name in named) for name in classes]


def expected_label(model: Model) -> str:
    if model.classes:
        return f"not {'among' if model.multilabel else 'one of'} the model's `classes`"
    return "not 1, 0, true or false; list other words in inputs.labels.positive and .negative"
