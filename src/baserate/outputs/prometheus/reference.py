"""Prints docs/prometheus.md: an introduction, and a table of the metrics as they are defined."""

from importlib.resources import files

from baserate.outputs.prometheus.exporter import EXPORTER_METRICS
from baserate.outputs.prometheus.models import MODEL_METRICS
from baserate.outputs.prometheus.runtime import RUNTIME_METRICS
from baserate.outputs.prometheus.series import Metric
from baserate.outputs.prometheus.windows import WINDOW_LABELS, WINDOW_METRICS


def reference_page() -> str:
    return "\n".join(
        [
            (files("baserate.outputs.prometheus") / "reference.md").read_text(encoding="utf-8"),
            _table("Each window", WINDOW_METRICS, WINDOW_LABELS),
            _table("Each model", MODEL_METRICS, ("model",)),
            _table("Each process", RUNTIME_METRICS + EXPORTER_METRICS, ()),
            "The client library's `process_` metrics give CPU time and memory.\n",
        ]
    )


def _table(title: str, metrics: list[Metric], shared: tuple[str, ...]) -> str:
    def listed(labels: tuple[str, ...]) -> str:
        return ", ".join(f"`{label}`" for label in labels)

    lines = [f"## {title}\n", *([f"All have {listed(shared)}.\n"] if shared else [])]
    lines += ["| Metric | Type | Own labels | Meaning |", "| --- | --- | --- | --- |"]
    for one in metrics:
        own = listed(one.labels[len(shared) :])
        lines.append(f"| `{one.name}` | {one.type} | {own} | {one.help} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(reference_page(), end="")
