"""The search and its conditions, against brute force and a real SQL engine."""

from itertools import combinations

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from baserate.config import Model
from baserate.slices.contrast import Contrast, pockets
from baserate.slices.finding import search
from baserate.slices.levels import Levels
from baserate.slices.search import best_slice

COUNT = 6_000
ODD = 'o"k; DROP'


def table_and_model(seed, width=0):
    random = np.random.default_rng(seed)
    columns = {
        "size": np.where(random.random(COUNT) < 0.05, np.nan, random.lognormal(3, 1, COUNT)),
        "kids": random.poisson(1, COUNT),
        ODD: random.choice(["it's", "b", "c", "d", None], COUNT).tolist(),
        "shop": [f"s{one}" for one in random.zipf(1.3, COUNT)],
    } | {f"x{number}": random.normal(size=COUNT) for number in range(width)}
    arrays = {
        name: pa.array(one).dictionary_encode() if isinstance(one, list) else np.float32(one)
        for name, one in columns.items()
    }
    kinds = {
        name: "categorical" if isinstance(one, list) else "numeric" for name, one in columns.items()
    }
    labels = {"horizon": "1d", "missing": "unknown"}
    model = Model.model_validate({"labels": labels, "features": kinds})
    return pa.table({f"feature:{name}": one for name, one in arrays.items()}), model


def selected(table, sql):
    plain = table.to_pandas().rename(columns=lambda name: name.removeprefix("feature:"))
    query = f"SELECT coalesce({sql}, false) AS inside FROM plain"
    return duckdb.query_df(plain, "plain", query).fetchnumpy()["inside"].astype(bool)


def found_by(table, model, planted, blocks=None):
    gains = np.where(planted, 1, -0.3).astype(np.float32)[:, None]
    blocks = np.zeros(COUNT, np.int64) if blocks is None else blocks
    return best_slice(Levels.of(table, model), gains, blocks)


@pytest.mark.parametrize(
    "sql",
    [
        "size IS NULL",
        "size >= 200",
        "kids = 0 AND size BETWEEN 10 AND 30",
        """("o""k; DROP" = 'it''s' OR "o""k; DROP" IS NULL) AND kids >= 2""",
        "shop IN ('s2', 's5') AND x3 >= 0",
        "x1 >= 0.5 AND x17 <= -0.3 AND kids <= 1",
    ],
)
def test_a_planted_slice_is_found_and_its_sql_selects_the_same_rows(sql):
    table, model = table_and_model(0, width=30)
    planted = selected(table, sql)
    found = found_by(table, model, planted).slice
    inside = found.holds(table)
    assert (inside & planted).sum() / (inside | planted).sum() > 0.85
    assert len(found.conditions) == sum(name in sql for name in [*found.fields, "DROP"])
    assert (selected(table, found.sql) == inside).all()


def test_the_evidence_is_that_of_the_slice_in_its_window():
    table, model = table_and_model(1)
    blocks = np.arange(COUNT) % 4
    planted = selected(table, "kids >= 2") & (blocks <= 1)
    found = found_by(table, model, planted, blocks)
    assert (found.window, found.slice.words) == (1, "kids is at least 2")
    assert found.evidence == pytest.approx(planted.sum(), rel=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_no_set_of_a_fields_values_does_better(seed):
    table, model = table_and_model(seed)
    gains = np.random.default_rng(seed).normal(size=(COUNT, 1)).astype(np.float32)
    found = best_slice(Levels.of(table, model, [ODD]), gains, np.zeros(COUNT, np.int64))
    values = table[f"feature:{ODD}"].to_pylist()
    sums = [gains[[value == one for value in values]].sum() - np.log(5) for one in set(values)]
    best = max(sum(some) for count in range(1, 5) for some in combinations(sums, count))
    assert found.evidence - found.cost == pytest.approx(best, rel=1e-3)


def test_chance_seldom_finds_a_slice_that_is_worth_its_description():
    table, model = table_and_model(3, width=4)
    random, ones = np.random.default_rng(0), np.ones(COUNT)
    odds = np.exp(random.normal(-4.5, 1.5, COUNT))
    nets = []
    for _ in range(300):
        is_case = random.random(COUNT) < odds / (1 + odds)
        found = search(
            Contrast(table, is_case, odds, ones, ones, pockets, odds.mean(), ones), model
        )
        nets.append(found.evidence - found.cost)
    assert np.mean(np.array(nets) > 0) < 0.06 and max(nets) < 5


def test_a_condition_that_only_trims_a_slices_edge_is_left_out():
    table, model = table_and_model(2, width=1)
    assert found_by(table, model, selected(table, "kids >= 1 AND x0 <= 2")).slice.fields == ["kids"]
