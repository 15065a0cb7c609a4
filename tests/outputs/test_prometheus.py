import math
import threading
import time
from collections import Counter

import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

from baserate import Monitor
from baserate.config import Config
from baserate.outputs.prometheus import Exporter, RuntimeMetrics, exporter
from baserate.outputs.prometheus.models import sample_models
from baserate.outputs.prometheus.reference import reference_page
from baserate.outputs.prometheus.series import Metric, expose
from tests.support.prometheus import ROOT, program, run
from tests.support.receiver import wait_until

SETTINGS = {"models": {"fraud": {"labels": {"horizon": "1d", "missing": "unknown"}}}}
CONFIG = Config.model_validate(SETTINGS)
WEEK_OF_ALL = {"segment": "all", "model_version": "all", "window": "7d"}


def parsed(text):
    return [
        one for family in text_string_to_metric_families(text.decode()) for one in family.samples
    ]


def values(samples, name, **labels):
    name = f"baserate_{name}"
    return [
        one.value for one in samples if one.name == name and labels.items() <= one.labels.items()
    ]


def small(actions, labels, version="v1"):
    ids = range(len(actions))
    decided = {"id": ids, "ts": "2026-03-02", "score": 0.5, "action": actions}
    labelled = pd.DataFrame({"id": ids, "ts": "2026-03-02T01:00", "label": labels})
    with Monitor(SETTINGS) as monitor:
        monitor.add(pd.DataFrame(decided | {"model_version": version}), labelled)
        return {"fraud": monitor.figures("fraud")}


def sampled(figures, max_series=20_000):
    return parsed(expose(sample_models(figures, max_series)))


def test_a_scrape_passes_promtool_and_repeats_no_series(figures):
    runtime = RuntimeMetrics(ready=True, lag={("decisions", 0): 3}, commits=1, commit_seconds=0.1)
    text = Exporter(CONFIG, threading.Lock(), lambda: figures, lambda: runtime).scrape()
    run(program("promtool"), "check", "metrics", input=text.decode())
    samples = parsed(text)
    seen = Counter((one.name, *sorted(one.labels.items())) for one in samples)
    assert [series for series, count in seen.items() if count > 1] == []
    assert all(math.isfinite(one.value) for one in samples)
    assert values(samples, "lag_records", topic="decisions", partition="0") == [3]


def test_series_hold_the_counts_of_their_window():
    samples = sampled(small(["review"] * 3 + ["allow"] * 2, [1, 0, 0, 1, 0]))
    assert values(samples, "window_outcomes", outcome="fp", **WEEK_OF_ALL) == [2]
    assert values(samples, "precision_ratio", **WEEK_OF_ALL) == [1 / 3]
    assert values(samples, "recall_estimate_ratio", bound="point", **WEEK_OF_ALL) == [0.5]
    assert values(samples, "window_decisions", model_version="v1", window="7d") == [5]
    assert values(samples, "series_capped") == [0]


def test_an_undefined_figure_is_left_out_and_a_zero_is_not():
    samples = sampled(small(["allow", "allow"], [1, 0]))
    assert values(samples, "precision_ratio") == []
    assert values(samples, "recall_ratio", **WEEK_OF_ALL) == [0]


def test_each_value_stays_with_its_labels_as_series_come_and_go():
    metric = Metric("share", "In %.", ("segment",))
    for shares in ({"5%s": 0.1, "a NaN\n": 1e-9}, {"a NaN\n": 3, "5%s": 1e22}, {"b": 2, "5%s": 0}):
        text = expose(one for name, share in shares.items() for one in metric(share, name))
        assert {one.labels["segment"]: one.value for one in parsed(text)} == shares


def test_a_version_called_all_does_not_replace_the_total():
    samples = sampled(small(["allow"] * 3, [0, 0, 0], version=["all", "v2", "v2"]))
    assert values(samples, "window_decisions", **WEEK_OF_ALL) == [3]


def test_users_text_comes_back_as_it_was(figures, awkward):
    assert values(
        sampled(figures, 100), "incident_info", kind="rule", segment=f"region={awkward}"
    ) == [1]


@pytest.mark.parametrize("cap", [100, 1_000, 4_000])
def test_the_cap_is_hard_and_says_so(figures, cap):
    samples = sampled(figures, cap)
    assert len(samples) <= cap
    assert values(samples, "series_capped") == [1]
    assert values(samples, "incident_info", kind="rule") == [1]


def test_the_cap_keeps_the_total_and_the_worst_and_largest_segments(figures, awkward):
    samples = sampled(figures, 4_000)
    kept = {one.labels["segment"] for one in samples if one.name == "baserate_window_decisions"}
    assert kept >= {"all", f"region={awkward}", "product=card", "region=eu"}
    assert len(kept) < 30


def test_models_share_the_cap(figures):
    samples = sample_models(figures | {"again": figures["fraud"]}, 4_000)
    totals = [one for one in samples if one.metric.short_name == "decisions_total"]
    assert len(totals) == 2
    assert len(samples) <= 4_000


def test_a_time_not_yet_reached_is_left_out():
    runtime = RuntimeMetrics(judge_until=0, forget_before=5_000_000)
    samples = parsed(Exporter(CONFIG, threading.Lock(), dict, lambda: runtime).scrape())
    assert values(samples, "watermark_timestamp_seconds") == []
    assert values(samples, "forget_watermark_timestamp_seconds") == [5]


class Changing:
    """An exporter over figures that the test replaces."""

    def __init__(self):
        self.lock, self.figures = threading.Lock(), small(["allow"], [0])
        self.exporter = Exporter(CONFIG, self.lock, lambda: self.figures, RuntimeMetrics)
        assert self.decisions() == [1]
        self.figures = small(["allow"] * 2, [0, 0])

    def decisions(self):
        return values(parsed(self.exporter.scrape()), "decisions_total")


def test_a_scrape_of_quick_figures_is_fresh(monkeypatch):
    monkeypatch.setattr(exporter, "_QUICK_SECONDS", math.inf)
    assert Changing().decisions() == [2]


def test_a_scrape_does_not_wait_for_slow_figures(monkeypatch):
    monkeypatch.setattr(exporter, "_QUICK_SECONDS", 0)
    changing = Changing()
    with changing.lock:
        started = time.monotonic()
        assert changing.decisions() == [1]
        assert time.monotonic() - started < exporter._LONGEST_WAIT_SECONDS
    wait_until(lambda: changing.decisions() == [2])


def test_an_old_sample_is_not_served(monkeypatch):
    monkeypatch.setattr(exporter, "_QUICK_SECONDS", 0)
    monkeypatch.setattr(exporter, "_STALE_SECONDS", 0)
    assert Changing().decisions() == [2]


def test_a_fault_in_sampling_fails_the_scrape():
    failing = Exporter(CONFIG, threading.Lock(), lambda: 1 / 0, RuntimeMetrics)
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            failing.scrape()


def test_the_reference_page_is_current_and_complete(figures):
    page = (ROOT / "docs/prometheus.md").read_text()
    assert page == reference_page(), "run `make generated`"
    assert all(f"`{one.name}`" in page for one in sampled(figures, 2_000))
