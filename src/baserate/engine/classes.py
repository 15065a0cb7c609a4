"""Tables about multiclass and multilabel models as wholes, from their classes' figures."""

from collections.abc import Iterable

import pandas as pd

from baserate.config import Config
from baserate.config.time import DAY
from baserate.engine.figures import Figures
from baserate.quality.multiclass import AVERAGED, averages, predictions

# The window of every day whose counts are still kept.
KEPT = "kept"
_KEYS = ["model", "window", "model_version", "segment", "start", "end"]


def class_averages(config: Config, rows: pd.DataFrame) -> pd.DataFrame:
    """From daily or window rows; those of binary models are passed over."""
    keys = [key for key in _KEYS if key in rows]
    owners = {name: one.model_name for name, one in config.classifiers.items()}
    rows = rows.assign(model=rows["model"].map(owners))
    parts = [
        averages(own, keys, config.models[str(name)].beta)
        for name, own in rows.groupby("model")
        if config.models[str(name)].classes
    ]
    return (
        pd.concat(parts, ignore_index=True)
        if parts
        else pd.DataFrame(columns=[*keys, "average", *AVERAGED])
    )


def confusion(classifiers: Iterable[Figures]) -> pd.DataFrame:
    """A row per model, window, segment, actual class and predicted class that has decisions."""
    parts = [
        predictions(figures.view, start, end).assign(
            model=figures.classifier.model_name,
            window=window,
            start=pd.Timestamp(start, unit="us", tz="UTC"),
            end=pd.Timestamp(end, unit="us", tz="UTC"),
            actual=figures.classifier.class_name,
        )
        for figures in classifiers
        if figures.classifier.class_name and not figures.classifier.model.multilabel
        for window, (start, end) in (figures.spans | _kept(figures)).items()
    ]
    columns = ["model", "window", "segment", "start", "end", "actual", "predicted", "decisions"]
    return pd.concat(parts, ignore_index=True)[columns] if parts else pd.DataFrame(columns=columns)


def _kept(figures: Figures) -> dict[str, tuple[int, int]]:
    every = figures.extent.versions.get("all")
    return {KEPT: (every.start // DAY * DAY, -(-every.end // DAY) * DAY)} if every else {}
