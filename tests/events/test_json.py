import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from baserate.events.batches import merge
from tests.support.parsing import column, content, decision, lines, parse, parser, reasons

GOOD = decision(segments={"region": "eu"}, features={"size": 2, "device": "ios"})


def with_size(text):
    return json.dumps(GOOD).replace('"size": 2', f'"size": {text}').encode()


POISON = {
    "cut short": (lines([GOOD])[:40], "invalid_json"),
    "two objects": (lines([GOOD]) * 2, "invalid_json"),
    "not an object": (b"[1, 2]", "invalid_json"),
    "null": (b"null", "invalid_json"),
    "not UTF-8": (lines([GOOD]).replace(b'"a"', b'"\xff"'), "invalid_json"),
    "lone surrogate": (lines([decision(id="\ud800")]), "invalid_json"),
    "deep": (b'{"id":' + b"[" * 100_000 + b"]" * 100_000 + b"}", "too_large"),
    "deep and unknown": (b'{"x":' * 100_000 + b"1" + b"}" * 100_000, "too_large"),
    "huge": (lines([decision(note="x" * 2**20)]), "too_large"),
    "huge score": (lines([GOOD]).replace(b"0.25", b"9" * 5000), "bad_score"),
    "NaN score": (lines([decision(score=float("nan"))]), "bad_score"),
    "empty object": (b"{}", "bad_id"),
}


@pytest.mark.parametrize(("poison", "reason"), POISON.values(), ids=POISON)
def test_a_poison_record_is_refused_alone(poison, reason):
    batch = parse([poison, GOOD, poison, GOOD])
    assert reasons(batch) == [(1, reason), (3, reason)]
    assert content(batch) == content(parse([GOOD, GOOD]))
    assert all(len(rejected.record or "") <= 2000 for rejected in batch.rejected)


@pytest.mark.parametrize("text", ['"many"', "Infinity", "1e999", "1e39", "9" * 400, "[1]", "{}"])
def test_a_bad_feature_value_is_missing_and_counted(text):
    batch = parse([GOOD, with_size(text)])
    assert column(batch, "feature:size") == [2, None]
    assert batch.notes == {"fraud": {"bad values of feature:size": 1}}


def test_pythons_nan_is_a_missing_value_but_not_inside_text():
    batch = parse([decision(features={"size": float("nan"), "device": "os: NaN, v2"})])
    assert column(batch, "feature:size") == [None]
    assert column(batch, "feature:device") == ["os: NaN, v2"]


def test_blank_lines_are_skipped_but_keep_their_number():
    batch = parser().json_lines("decisions", lines([GOOD, b"", b" \r", GOOD, b"?"]), "f", 10)
    assert column(batch, "position") == [10, 13]
    assert reasons(batch) == [(14, "invalid_json")]


def test_nested_flat_dotted_and_recased_keys_are_the_same_field():
    records = [
        GOOD,
        decision(region="eu", size=2, device="ios"),
        decision(**{"segments.region": "eu", "features.size": "2", "features.device": "ios"}),
        json.dumps(GOOD).upper().replace("EU", "eu").replace("IOS", "ios").encode(),
    ]
    batch = parse(records)
    for name, value in content(parse([GOOD])).items():
        if name not in ("key", "check", "action", "id"):
            assert column(batch, name) == value * 4


@pytest.mark.parametrize("instead", [None, [], "none", 3])
def test_no_object_of_features_loses_only_the_features(instead):
    assert column(parse([GOOD, GOOD | {"features": instead}]), "feature:size") == [2, None]


@pytest.mark.parametrize("keys", [[f"k{number}" for number in range(500)], ['a"b'], ["\ud800"]])
def test_unusual_keys_do_not_hide_the_fields_of_later_records(keys):
    using = parser()
    parse([dict.fromkeys(keys, 1)], using=using)
    assert content(parse([GOOD | {"other": 1}], using=using)) == content(parse([GOOD]))


def test_kafka_records_keep_their_offsets():
    values = pa.array([lines([GOOD]), None, b"", json.dumps(GOOD, indent=2).encode()])
    batch = parser().records("decisions", values, "topic", np.array([5, 6, 9, 12]))
    assert column(batch, "position") == [5, 12]
    assert reasons(batch) == [(6, "tombstone"), (9, "invalid_json")]


def test_a_field_that_first_appears_late_in_a_large_batch_is_read():
    batch = parse([decision(id=1)] * 2500 + [GOOD])
    assert column(batch, "segment:region") == [None] * 2500 + ["eu"]


ANYTHING = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=5)
    | st.sampled_from([0.5, "0.5", 1, "2026-03-02", 1772445600]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=3,
)
KEYS = [
    "id",
    "ts",
    "score",
    "action",
    "model",
    "region",
    "size",
    "device",
    "feature_ts",
    "features",
]


@settings(max_examples=100)
@given(
    st.lists(st.dictionaries(st.sampled_from(KEYS), ANYTHING, max_size=2), min_size=1, max_size=6)
)
def test_a_records_fate_does_not_depend_on_its_neighbours(changes):
    records = [decision(), *(decision(**change) for change in changes)]
    together = parse(records)
    apart = merge(parse([one], first_position=at) for at, one in enumerate(records, 1))
    assert reasons(together) == reasons(apart)
    assert content(together) == content(apart)
    assert together.notes == apart.notes
    assert len(column(together, "key")) + len(together.rejected) == len(records)


@pytest.mark.parametrize(
    "halves", [(b',"more":[{}', b"{}]}"), (b',"more":[{}', b",{}]}"), (b',"more":"}', b'{"}')]
)
def test_two_bad_records_never_make_up_for_each_other(halves):
    """One value that spans two records, beside two values in one, leaves the count right."""
    whole, using = json.dumps(GOOD | {"more": 1}).encode(), parser()
    first, second = halves
    values = pa.array([whole, json.dumps(GOOD).encode()[:-1] + first, second, whole + whole])
    using.records("decisions", values[:1], "topic", np.arange(1))  # Teaches it the keys.
    batch = using.records("decisions", values, "topic", np.arange(4))
    assert reasons(batch) == [(position, "invalid_json") for position in (1, 2, 3)]
