"""Records as model servers, change streams and warehouses write them."""

import json

import pyarrow as pa
import pytest

from baserate.errors import BaserateError
from baserate.events.formats import streams
from tests.support.parsing import column, content, decision, label, lines, parse, parser, reasons

EXPECTED = content(parse([decision(size=2)]))
HEAD = {"id": "a", "ts": "2026-03-02T10:00:00Z", "action": "allow"}


def mapped(**settings):
    return parser({"decisions": settings})


@pytest.mark.parametrize(
    ("record", "score", "features"),
    [
        (
            {
                "capture": {
                    "out": {"data": '{"Score": 0.25}'},
                    "in": {"data": '{"size": 2, "x": NaN}'},
                }
            },
            "capture.out.data.score",
            "capture.in.data",
        ),
        (
            {"outputs": [{"data": [0.75, 0.25]}], "instances": [[1, 2]]},
            "outputs.0.data.1",
            {"size": "instances.0.1"},
        ),
        (
            {"response": '{"predictions": [{"p": 0.25}]}', "request": '[{"size": 2}]'},
            "response.predictions.0.p",
            "request.0",
        ),
        (
            {"out": json.dumps({"body": '{"score": 0.25}'}), "in": {"data": "[1,2]"}},
            "out.body.score",
            {"size": "in.data.1"},
        ),
    ],
)
def test_a_path_leads_through_lists_and_json_text(record, score, features):
    using = mapped(fields={"score": score, "features": features})
    assert content(parse([HEAD | record], using=using)) == EXPECTED
    assert content(using.table("decisions", pa.Table.from_pylist([HEAD | record]), "t")) == EXPECTED


def test_text_that_is_no_json_spoils_only_its_own_record():
    outputs = ["0.75,0.25\n", "Internal error", "[0.5", "[" * 5000, None, 3, [0.75, 0.25]] * 100
    batch = parse([HEAD | {"out": one} for one in outputs], using=mapped(fields={"score": "out.1"}))
    assert column(batch, "score") == [0.25] * 200
    assert [reason for _, reason in reasons(batch)] == ["bad_score"] * 500


def test_a_key_that_first_appears_late_inside_text_is_found():
    records = [decision(features=json.dumps({f"other{number}": 1})) for number in range(600)]
    for some in (records[:5], records):
        batch = parse([*some, decision(features='{"size": 2}')])
        assert column(batch, "feature:size") == [None] * len(some) + [2]


def test_objects_back_to_back_are_read_in_pieces_and_refused_alone(monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 200)
    records = [decision(id=id, note='}{"a": 1}{', region="}{") for id in range(50)]
    texts = [lines([one]) for one in records]
    batch = parser().upload("decisions", b"".join([*texts, b'{"id": }', *texts]), "", "body")
    assert reasons(batch) == [(51, "invalid_json")]
    assert content(batch) == content(parse(records * 2))


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        (r'"Joe \"the\" Bar, Inc"', 'Joe "the" Bar, Inc'),
        (r'"\"a, b\\"', '"a, b\\'),
        (r'"a\"" b"', 'a\\" b'),
        (r'"5\" wide"', '5" wide'),
        (r'"C:\"', "C:\\"),
    ],
)
def test_a_quote_may_be_escaped_as_spark_does_or_doubled(cell, value):
    rows = f'id,region,ts,score,action\na,{cell},2026-03-02,0.1,allow\nb,"",2026-03-02,0.1,allow\n'
    batch = parser().upload("decisions", rows.encode(), "", "body")
    assert column(batch, "segment:region") == [value, None]


def test_a_csv_without_a_header_says_so():
    with pytest.raises(BaserateError, match="no header row"):
        parser().upload(
            "decisions", b"a,2026-03-02,0.1,allow\nb,2026-03-02,0.2,allow\n", "", "body"
        )


@pytest.mark.parametrize(
    ("written", "settings", "meant"),
    [
        ("2026-03-02T10:00Z[UTC]", {}, "2026-03-02T10:00:00Z"),
        ("2026-03-02T11:00:00.000+01:00[Europe/Paris]", {}, "2026-03-02T10:00:00Z"),
        (46083.416666, {"time_unit": "spreadsheet"}, "2026-03-02T10:00:00Z"),
        (
            "46083,5",
            {"time_unit": "spreadsheet", "time_zone": "Asia/Tokyo"},
            "2026-03-02T03:00:00Z",
        ),
        (20514, {"time_unit": "days"}, "2026-03-02"),
    ],
)
def test_times_from_java_spreadsheets_and_kafka_connect(written, settings, meant):
    batch = parse([decision(ts=written)], using=mapped(**settings))
    assert column(batch, "ts") == column(parse([decision(ts=meant)]), "ts")


def test_a_count_of_days_is_not_guessed_at():
    [rejected] = parse([decision(ts=46083)]).rejected
    assert "`spreadsheet`" in rejected.detail


def test_debeziums_decimals():
    record = {"after": decision(score="CcQ=", size={"scale": 1, "value": "/wY="})}
    assert "base64_decimals" in parse([record], using=mapped(envelope="after")).rejected[0].detail
    using = mapped(envelope="after", base64_decimals={"score": 4})
    assert content(parse([record], using=using)) == content(parse([decision(size=-25)]))


@pytest.mark.parametrize(
    ("score", "read"),
    [(1 + 2e-16, 1), (1.0000001192, 1), (-1e-17, 0), (1.0001, None), (-0.001, None)],
)
def test_a_score_that_rounding_took_out_of_range_is_kept(score, read):
    batch = parse([decision(score=score)])
    assert (column(batch, "score")[0] if batch.decisions else None) == read


def test_spaces_that_look_alike_make_one_segment():
    names = ["New York", "New\xa0York", "New\u202fYork\u200b", "\ufeff\u202aNew York\u202c\xa0"]
    batch = parse([decision(region=name) for name in names])
    assert column(batch, "segment:region") == ["New York"] * 4


def test_an_id_of_several_fields_joins_however_each_is_typed():
    using = parser(
        {
            "decisions": {"fields": {"id": ["id", "ts"]}},
            "labels": {"fields": {"id": ["customer", "month"]}},
        }
    )
    months = pa.array(["2026-03-01", "2026-04-01"]).cast(pa.timestamp("us"))
    table = pa.table({"id": [17.0] * 2, "ts": months, "score": [0.1] * 2, "action": ["allow"] * 2})
    keys = column(using.table("decisions", table, "t"), "key")
    labels = [label(customer="17", month=month) for month in ("2026-03-01", "2026-04-01T00:00:00Z")]
    assert len(set(keys)) == 2
    assert column(parse(labels, "labels", using), "key", input="labels") == keys

    odd = [("a|b", "c"), ("a", "b|c"), ("a", None)]
    batch = parse([label(customer=one, month=other) for one, other in odd], "labels", using)
    assert len(set(column(batch, "key", input="labels"))) == 2
    assert [one.detail for one in batch.rejected] == ["`month` is missing, empty or NaN"]


def test_a_full_width_action_is_the_configured_one():
    full_width = "".join(chr(ord(letter) + 0xFEE0) for letter in "Review")
    assert column(parse([decision(action=full_width)]), "action") == ["review"]
