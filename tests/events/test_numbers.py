import numpy as np
import pyarrow as pa
import pytest

from baserate.events.values.numbers import read_numbers


def read(text, decimal=None):
    numbers, bad = read_numbers(pa.array([text]), decimal)
    return "bad" if bad[0] else None if np.isnan(numbers[0]) else numbers[0]


@pytest.mark.parametrize("decimal", [None, ".", ","])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((one, 0.5) for one in ("0.5", "0,5", " .5 ", "5e-1", "50%", "50 %", "0,500")),
        *((one, 1234.5) for one in ("1,234.5", "1.234,5", "1 234,5", "1'234.5", "$1,234.50")),
        *((one, -4) for one in ("-4", "\u22124", "(4)", "4-", "-4 \u20ac")),
        *((one, None) for one in ("", "NA", "n/a", "null", "NaN", "-")),
        *((one, "bad") for one in ("about 3", "inf", "1e999", "1,2,3", "1 2", "#DIV/0!")),
        ("1,234,567", 1234567),
        ("7.3%", 0.073),
        ("TRUE", 1),
    ],
)
def test_what_has_one_reading_gets_it(text, expected, decimal):
    assert read(text, decimal) == expected


@pytest.mark.parametrize(
    ("text", "decimal", "expected"),
    [
        ("1,234", None, "bad"),
        ("1,234", ".", 1234),
        ("1,234", ",", 1.234),
        ("1.234", None, 1.234),
        ("1.234", ",", 1234),
    ],
)
def test_the_decimal_mark_settles_the_rest(text, decimal, expected):
    assert read(text, decimal) == expected


def test_a_column_with_plain_decimal_points_keeps_them_in_a_file_of_commas():
    assert read_numbers(pa.array(["44.9", "45.125"]), ",")[0].tolist() == [44.9, 45.125]
