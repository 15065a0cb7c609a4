"""Opens an evaluator, and reads the validation file that a new one may need."""

import tempfile
from pathlib import Path

from baserate.config import Classifier, Config
from baserate.config.inputs import ARRIVAL, ROW
from baserate.config.time import DAY
from baserate.engine.evaluator import Evaluator
from baserate.errors import BaserateError
from baserate.events.batches import merge
from baserate.events.files import read_raw
from baserate.events.parser import Parser
from baserate.join.changes import Changes
from baserate.join.join import Join


def open_evaluator(
    classifier: Classifier, snapshot: bytes | None = None, keep_detail: bool = False
) -> Evaluator:
    evaluator = Evaluator(classifier, snapshot, keep_detail)
    if snapshot is None and (file := classifier.model.reference.file):
        evaluator.validate_against(_read_validation(classifier, file))
    return evaluator


def _read_validation(classifier: Classifier, file: Path) -> Changes:
    """The file needs `score` and `label`. Ids, times and actions do not matter to a reference."""
    model = classifier.model
    own = {"labels": model.labels.model_copy(update={"shared_with": None})}
    any_threshold = (
        {"threshold": float(model.score.from_unit(0.5))} if model.threshold is None else {}
    )
    fields = {"id": ROW, "ts": ARRIVAL, "model": None, "label_ts": None, "feature_ts": None}
    config = Config.model_validate(
        {
            "models": {classifier.model_name: model.model_copy(update=own | any_threshold)},
            "inputs": {"decisions": {"fields": fields}},
        }
    )
    parser = Parser(config.with_every_id(), label_column=True)
    chunks = read_raw([str(file)], parser.fields("decisions"))
    batch = merge(parser.chunk("decisions", chunk, source, now=DAY) for source, chunk in chunks)
    with tempfile.TemporaryDirectory() as folder:
        changes = Join(config, Path(folder)).apply(batch, 0).changes.get(classifier.name, Changes())
    if not (changes.decisions and changes.labels) or len(batch.rejected) > len(changes.decisions):
        cause = f" ({batch.rejected[0].detail})" if batch.rejected else ""
        raise BaserateError(f"the reference file {file} needs scored rows with a `label`{cause}")
    return changes
