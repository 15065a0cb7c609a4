import pytest

from baserate.errors import BaserateError
from baserate.events.formats import streams
from tests.support.parsing import column, content, parser, reasons

CLEAN = """id,ts,score,action,region,size,device
1,2026-03-02T10:00:00Z,0.031,allow,Zürich,1234,ios
2,2026-03-03T11:30:00Z,0.9,block,NA,12.5,
3,2026-03-04T12:00:00Z,0.5,review,eu,,web
"""
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "semicolons and decimal commas": EUROPEAN,
    "points between thousands": EUROPEAN.replace("1234", "1.234"),
    "commas between thousands": CLEAN.replace("1234", '"1,234"'),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Payments, March,,,,,\n\n" + CLEAN,
    "empty rows": HEADER + "\n,,,,,,\n".join(ROWS) + "\n \n",
    "header again": HEADER + ROWS[0] + HEADER + ROWS[1] + ROWS[2],
    "upper-case header": HEADER.upper() + "".join(ROWS),
    "spaces after commas": CLEAN.replace(",", ", "),
    "pandas index": "," + HEADER + "".join(f"{at},{row}" for at, row in enumerate(ROWS)),
    "database nulls": CLEAN.replace("12.5,", "12.5,NULL").replace(",,", ",\\N,"),
}


def upload(text, using=None):
    data = text.encode() if isinstance(text, str) else text
    return (using or parser()).upload("decisions", data, "text/csv", "f.csv")


def test_the_clean_file_has_its_values():
    batch = upload(CLEAN)
    assert column(batch, "score") == [0.031, 0.9, 0.5]
    assert column(batch, "segment:region") == ["Zürich", "NA", "eu"]
    assert column(batch, "feature:size") == [1234, 12.5, None]
    assert column(batch, "position") == [2, 3, 4]


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(text):
    batch = upload(text)
    assert content(batch) == content(upload(CLEAN))
    assert not batch.rejected and not batch.notes


@pytest.mark.parametrize(
    "broken",
    [
        b"9,2026-03-02,0,5,allow,eu,1,ios\n",
        b"9,\xff\n",
        b'9,2026-03-02,0.5,allow,"eu,1,ios\n',
        b'9,2026-03-02,0.5,allow,eu,1,"ios\n',
        b"9,2026-03-02,0.5,allow,Z\xfcrich,1,ios\n",
    ],
)
def test_a_broken_row_is_refused_alone_with_its_line(broken):
    batch = upload(
        (HEADER + ROWS[0]).encode() + broken + ROWS[1].encode() + broken + ROWS[2].encode()
    )
    assert content(batch) == content(upload(CLEAN))
    assert reasons(batch) == [(3, "invalid_csv"), (5, "invalid_csv")]


def test_a_file_cut_inside_its_last_quote_loses_that_row_only():
    batch = upload(CLEAN + '4,2026-03-04,0.5,allow,"e')
    assert reasons(batch) == [(5, "invalid_csv")]
    assert content(batch) == content(upload(CLEAN))


@pytest.mark.parametrize("block_bytes", [150, 157, 171, 1 << 20])
def test_line_breaks_in_cells_survive_any_block_size(monkeypatch, block_bytes):
    monkeypatch.setattr(streams, "BLOCK_BYTES", block_bytes)
    batch = upload(HEADER + ROWS[0].replace("ios", '"one\n""two"""') * 20)
    assert column(batch, "feature:device") == ['one\n"two"'] * 20
    assert column(batch, "position") == list(range(2, 42, 2))


def test_another_encoding_is_named_and_can_be_configured():
    with pytest.raises(BaserateError, match="`encoding`"):
        upload(CLEAN.encode("utf-16"))
    assert "`encoding`" in upload(CLEAN.encode("cp1252")).rejected[0].detail
    for encoding in ("utf-16", "cp1252"):
        using = parser({"decisions": {"encoding": encoding}})
        assert content(upload(CLEAN.encode(encoding), using)) == content(upload(CLEAN))


def test_two_columns_for_one_field_are_refused():
    with pytest.raises(BaserateError, match="more than one column `score`"):
        upload(CLEAN.replace("size", "score"))
