"""Scores that make parsing, joining and counting fail, each once the work is partly done."""

from baserate.counts.tallies import Tallies
from baserate.events import parser
from baserate.join.store import Store

SCORES = PARSING, JOINING, COUNTING = 0.123451, 0.123452, 0.123453


def plant_faults(set_attribute):
    def plant(owner, name, score, tables_of):
        original = getattr(owner, name)

        def faulty(*arguments):
            result = original(*arguments)
            for table in tables_of(result, *arguments):
                if "score" in table.column_names and score in table["score"].to_numpy():
                    raise ZeroDivisionError("planted")
            return result

        set_attribute(owner, name, faulty)

    plant(parser, "check", PARSING, lambda batch, *_: batch.decisions.values())
    plant(Store, "add", JOINING, lambda _, store, table: [table])
    plant(Tallies, "add", COUNTING, lambda _, tallies, rows: [rows.table])
