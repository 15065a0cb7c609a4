"""NannyML's drift, CBPE and realised metrics, by day, for all traffic and for each segment.

python nannyml_run.py DECISIONS LABELS CONFIG, in an environment of its own. Prints its counts.
"""

import json
import os
import sys
import warnings
from pathlib import Path

os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"

import nannyml
import pandas as pd
import pyarrow.parquet as pq

METRICS = ["roc_auc", "precision", "recall"]


def load(decisions, labels):
    rows = pq.read_table(decisions).flatten().to_pandas().drop_duplicates("id")
    rows.columns = [name.rpartition(".")[2] for name in rows.columns]
    rows = rows.merge(pd.read_parquet(labels, columns=["id", "label"]), on="id")
    return rows.assign(ts=rows["ts"].dt.tz_localize(None), alert=1 * (rows["action"] != "allow"))


def monitor(rows, reference_end, features):
    early = rows["ts"] < reference_end
    reference, analysis = (rows[part].reset_index(drop=True) for part in (early, ~early))
    by_day = {"timestamp_column_name": "ts", "chunk_period": "D"}
    outputs = {"y_pred_proba": "score", "y_pred": "alert", "y_true": "label", "metrics": METRICS}
    outputs["problem_type"] = "classification_binary"
    drift = nannyml.UnivariateDriftCalculator(column_names=[*features, "score"], **by_day)
    drift.fit(reference).calculate(analysis)
    nannyml.CBPE(**outputs, **by_day).fit(reference).estimate(analysis)
    nannyml.PerformanceCalculator(**outputs, **by_day).fit(reference).calculate(analysis)
    outcomes = (2 * rows["label"] + rows["alert"]).value_counts()
    return [len(rows), *(int(outcomes.get(outcome, 0)) for outcome in range(4))]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    decisions, labels, config = sys.argv[1:]
    model = json.loads(Path(config).read_text())["models"]["fraud"]
    rows = load(decisions, labels)
    end = rows["ts"].min().floor("D") + pd.Timedelta(model["reference"]["first"])
    segments = {"all": rows} | {
        f"{field}={value}": part
        for field in model["segments"]
        for value, part in rows.groupby(field)
    }
    print(
        json.dumps({name: monitor(one, end, model["features"]) for name, one in segments.items()})
    )
