"""Opens an evaluator, and reads the validation file that a new one may need."""

import tempfile
from pathlib import Path

from baserate.config import Classifier, Config
from baserate.engine.evaluator import Evaluator
from baserate.errors import BaserateError
from baserate.events.batches import merge
from baserate.events.files import read_files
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
    """The file has a decision's columns under their own names, and a `label` column."""
    labels = classifier.model.labels.model_copy(update={"shared_with": None})
    config = Config(
        models={classifier.model_name: classifier.model.model_copy(update={"labels": labels})}
    )
    batch = merge(read_files(Parser(config, label_column=True), "decisions", [str(file)]))
    with tempfile.TemporaryDirectory() as folder:
        changes = Join(config, Path(folder)).apply(batch, 0).changes.get(classifier.name, Changes())
    if (
        changes.decisions is None
        or changes.labels is None
        or len(batch.rejected) > len(changes.decisions)
    ):
        cause = f" ({batch.rejected[0].detail})" if batch.rejected else ""
        raise BaserateError(f"the reference file {file} needs scored rows with a `label`{cause}")
    return changes
