"""An explanation, from event files or from a monitor, and as text."""

from pathlib import Path
from urllib.parse import quote

from baserate.advice.printing import Result, number, percent, print_table, say
from baserate.advice.selection import between
from baserate.config import load_config
from baserate.engine.explanations import Asked
from baserate.runtime.http.client import Client
from baserate.runtime.replay import play_files
from baserate.runtime.terminal import progress_bar

_PARTS = ("before", "after", "mix", "prior", "model")
_CASES_SHOWN = 10
_KINDS = {"miss": "Misses", "false_alert": "False alerts", "unusual": "Examples"}


def of_files(asked: Asked, config: Path, decisions: list[str], labels: list[str]) -> Result:
    with progress_bar() as on_progress:
        replayed = play_files(
            load_config(config), decisions, labels, on_progress=on_progress, keep_detail=True
        )
    replayed.check()
    return asked.answer(replayed.playback.figures).as_json()


def of_monitor(asked: Asked, client: Client) -> Result:
    query = vars(asked).copy()
    if id := query.pop("incident"):
        return dict(
            client.get(f"/v1/incidents/{quote(id, safe='')}/explanation", model=asked.model)
        )
    return dict(client.get("/v1/explanation", **query))


def show(result: Result) -> None:
    segment = "" if result["segment"] == "all" else f" in {result['segment']}"
    period, baseline = (
        result[name] and between([*result[name].values()]) for name in ("period", "baseline")
    )
    say(f"{result['model']}{segment} {period}, against the baseline {baseline or 'file'}", "bold")
    _show_slices(result["slices"])
    if parts := result["breakdown"]:
        say("")
        shown = {"recall": percent, "precision": percent, "cost": number}
        rows = ([name, *(shown[name](one[part]) for part in _PARTS)] for name, one in parts.items())
        print_table(["", "before", "after", "by the mix", "by the prior", "by the model"], rows)
    fields = [one["field"] for found in result["slices"][:1] for one in found["where"]]
    for kind in dict.fromkeys(case["kind"] for case in result["cases"]):
        say(f"\n{_KINDS[kind]}", "bold")
        cases = [case for case in result["cases"] if case["kind"] == kind][:_CASES_SHOWN]
        print_table(["id", "time", "score", "cost", *fields], (_row(one, fields) for one in cases))


def _show_slices(slices: list[Result]) -> None:
    if not slices:
        say("No slice stands out from the rest.")
    for one in slices:
        say(f"\nWhere {one['text']}", "bold")
        share = f"  {percent(one['traffic_share'])} of all decisions"
        if one["positives"] is None:
            say(f"{share}, from {percent(one['baseline_traffic_share'])}.")
            continue
        say(
            f"{share}, with {number(one['positives'])} positives where "
            f"{number(one['expected_positives'])} were expected. Share of the lost recall: "
            f"{percent(one['lost_recall_share'])}; of the added cost: "
            f"{percent(one['added_cost_share'])}."
        )


def _row(case: Result, fields: list[str]) -> list[str]:
    values = (case["features"].get(name) for name in fields)
    return [
        case["id"],
        case["ts"][:16].replace("T", " "),
        number(case["score"]),
        number(case["cost"]),
        *(one if isinstance(one, str) else number(one) for one in values),
    ]
