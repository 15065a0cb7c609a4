"""Which column is the label and what its words mean, by names, values and the scores."""

import re
from collections import Counter
from typing import Literal

import numpy as np

from baserate.arrays import Floats
from baserate.errors import BaserateError
from baserate.events.fields import fold
from baserate.events.values.labels import NEGATIVE_WORDS, NO_LABEL_WORDS, POSITIVE_WORDS, whole
from baserate.events.values.words import word
from baserate.onboarding.association import Association, compare
from baserate.onboarding.draft import Draft
from baserate.onboarding.roles import FEW, hinted, is_time
from baserate.onboarding.sample import Column

Side = Literal["positive", "negative", "unlabelled"]

NO_LABEL = "none"
_STANDARD: dict[str, Side] = dict.fromkeys(POSITIVE_WORDS, "positive")
_STANDARD |= dict.fromkeys(NEGATIVE_WORDS, "negative")
# The first that fits a word counts. Bare marks and a spreadsheet's errors are no label.
_SOUNDS: dict[Side, str] = {
    "unlabelled": r"pending|unknown|open|unlabel|undecided|inconclusive|maybe|^#|^[\W_]+$",
    "negative": r"^(not?|non)(\b|_|fraud)|legit|genuine|good|^ok|clean|^normal|^ham|benign|false",
    "positive": r"fraud|chargeback|spam|^bad|default|churn|abuse|confirmed|malignant",
}
_DENIAL = re.compile(r"(?:non|not?|un)[\s_-]*(.+)")
_OPPOSITE: dict[Side | None, Side] = {"positive": "negative", "negative": "positive"}
# Other hints, such as `class` and `result`, name many things besides.
_SURE_NAMES = {"label", "target", "truth", "actual", "y", "outcome"}
_OTHER_THINGS = {"reason", "code", "amount", "type", "count", "predicted", "prediction", "pred"}


def choose_label(columns: list[Column], scores: Floats, in_label_file: bool) -> Column | None:
    """The column that no other beats on its name, its values or going with the score."""
    few = [one for one in columns if _may_be_label(one, in_label_file)]
    links = {one: _link(one, scores) for one in few}
    goes = {one: link.is_higher or link.is_lower for one, link in links.items()}
    likely = [
        one
        for one in few
        if one.words & _SURE_NAMES or _has_label_words(one) or (in_label_file and goes[one])
    ]
    # What a threshold on the score gives exactly is the model's own prediction.
    likely = [one for one in likely if not links[one].is_exact] or likely
    merits = {one: np.array([_name_rank(one), _has_label_words(one), goes[one]]) for one in likely}
    for column, merit in merits.items():
        rivals = (merits[other] for other in likely if not _says_the_same(column, other))
        if all((merit >= other).all() and (merit > other).any() for other in rivals):
            return column
    doubtful = likely or [
        one for one in few if len(one.counts) > 1 and (in_label_file or goes[one])
    ]
    if doubtful:
        raise BaserateError(
            f"cannot tell whether the label is {' or '.join(f'`{one.path}`' for one in doubtful)}; "
            f"name it with --label, or give `--label {NO_LABEL}` if "
            + ("every row of the labels is a positive" if in_label_file else "there is none")
        )
    return None


def _may_be_label(column: Column, in_label_file: bool) -> bool:
    if fold(column.name) == "label":
        return True
    if len(column.counts) > FEW or column.words & _OTHER_THINGS or is_time(column):
        return False
    if in_label_file and (_has_label_words(column) or fold(column.name) == "status"):
        return True
    # Among the decisions, a column of yes and no is more often a feature.
    return bool(hinted(column, "label")) or {"positive", "negative"} <= set(_words(column))


def _name_rank(column: Column) -> int:
    is_hinted, is_sure = bool(hinted(column, "label")), bool(column.words & _SURE_NAMES)
    return is_hinted + is_sure + (fold(column.name) == "label")


def _has_label_words(column: Column) -> bool:
    """Whether one of its two commonest values sounds like a positive or a negative."""
    sides = [_side(value) for value, _ in _words(column).most_common(2)]
    return "positive" in sides or (len(sides) == 2 and "negative" in sides)


def _says_the_same(one: Column, other: Column) -> bool:
    pairs = set(zip(one.values, other.values, strict=True))
    return len(pairs) == len(set(one.values)) == len(set(other.values))


def _link(column: Column, scores: Floats) -> Association:
    values = np.array(column.values)
    usual = values == column.counts.most_common(1)[0][0]
    return compare(scores[~usual & (values != "")], scores[usual])


def _words(column: Column) -> Counter[str]:
    words = Counter[str]()
    for value, count in column.counts.items():
        words[_spelling(value)] += count
    return Counter({one: count for one, count in words.items() if one not in NO_LABEL_WORDS})


def _spelling(value: str) -> str:
    return whole(word(value))


def _side(value: str) -> Side | None:
    sounds = (side for side, sound in _SOUNDS.items() if re.search(sound, value))
    return _STANDARD.get(value) or next(sounds, None)


def _sides(words: list[str]) -> dict[str, Side | None]:
    """By their sound, where that is telling beside the others.

    >>> _sides(["ok", "not ok"]), _sides(["show", "no-show"])
    ({'ok': 'negative', 'not ok': 'positive'}, {'show': None, 'no-show': None})
    """
    sides = {value: _side(value) for value in words}
    for value in words:
        if (denial := _DENIAL.fullmatch(value)) and denial[1] in sides:
            sides[value] = _OPPOSITE.get(sides[denial[1]])
    if set(words) == {"1", "2"}:  # Levels counted from 1, where 1 need not mean yes.
        sides["1"] = None
    are_marks = len(words) == 2 and not re.search(r"\w", "".join(words))
    return dict.fromkeys(words) if are_marks else sides


def guess_label_words(draft: Draft, column: Column, scores: Floats) -> None:
    counts = _words(column)
    sides = _sides([value for value, _ in counts.most_common()])
    unclear = [value for value, side in sides.items() if side is None]
    # Beside both a plain yes and a plain no, anything else is a stray, whatever its scores.
    if unclear and {_STANDARD.get(value) for value in sides} < {"positive", "negative", None}:
        spelt = {value: _spelling(value) for value in set(column.values)}
        values = np.array([spelt[value] for value in column.values])
        _place_by_scores(sides, {value: scores[values == value] for value in sides})
    for side in ("positive", "negative", "unlabelled"):
        own = [one for one in sides if (sides[one] or "unlabelled") == side != _STANDARD.get(one)]
        if own:
            reason = (
                f"{sum(counts[one] for one in own) / counts.total():.1%} of the sample's labels."
            )
            if doubts := [one for one in own if one in unclear]:
                reason += f" CHECK THIS: the meaning of {', '.join(doubts[:FEW])} is a guess."
            draft.set(("inputs", "labels", side), own, reason)


def _place_by_scores(sides: dict[str, Side | None], scores: dict[str, Floats]) -> None:
    """`sides` has the commonest word first. One that the scores do not place stays unlabelled."""

    def against(value: str, side: Side | None) -> Association:
        others = [scores[one] for one in sides if one != value and sides[one] == side]
        return compare(scores[value], np.concatenate([[], *others]))

    meaningful = [value for value, side in sides.items() if side != "unlabelled"]
    if len(meaningful) > 1 and not any(sides[value] for value in meaningful):
        # Positives are rare, unless only alerts get labels.
        sides[meaningful[0]] = "positive" if against(meaningful[0], None).is_higher else "negative"
    for value in [value for value in meaningful if sides[value] is None]:
        if against(value, "negative").is_higher:
            sides[value] = "positive"
        elif "negative" not in sides.values() and against(value, "positive").is_lower:
            sides[value] = "negative"
        elif len(meaningful) <= 2:
            sides[value] = "negative" if "positive" in sides.values() else "positive"
