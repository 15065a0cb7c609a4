"""Joined, matured rows under plain names, to retrain on."""

import pyarrow as pa

from baserate.config import Model
from baserate.counts.views import View
from baserate.events.rows import FEATURE, SEGMENT
from baserate.remedy.joined import is_settled, joined_rows, label_weights

INSTANT = pa.timestamp("us", "UTC")


def training_rows(view: View, start: int, end: int) -> pa.Table:
    """In order of time. The columns depend on the configuration alone."""
    rows, model = joined_rows(view, start, end), view.model
    rows = rows.filter(is_settled(rows)).sort_by([("ts", "ascending"), ("key", "ascending")])

    def column(name: str, kind: pa.DataType) -> pa.ChunkedArray | pa.Array:
        return rows[name].cast(kind) if name in rows.column_names else pa.nulls(len(rows), kind)

    columns = {
        "id": rows["id"],
        "ts": rows["ts"].cast(INSTANT),
        "label": rows["outcome"],
        "sample_weight": pa.array(rows["weight"].to_numpy() * label_weights(rows)),
        "score": pa.array(model.score.from_unit(rows["score"].to_numpy())),
        "action": column("action", pa.string()),
        "model_version": column("model_version", pa.string()),
    }
    inputs = _inputs(model)
    for name, (slim, kind) in ({"amount": ("amount", pa.float32())} | inputs).items():
        plain = name
        while plain in columns or (plain != name and plain in inputs):
            plain = f"feature_{plain}"
        columns[plain] = column(slim, kind)
    return pa.table(columns)


def _inputs(model: Model) -> dict[str, tuple[str, pa.DataType]]:
    """Each one's slim column and type. Of an embedding only a sketch is kept, which is no use."""
    kinds = {"numeric": pa.float32(), "categorical": pa.string()}
    segments = {name: (SEGMENT + name, pa.string()) for name in model.segment_fields}
    return segments | {
        name: (FEATURE + name, kinds[model.features[name]]) for name in model.counted_features
    }
