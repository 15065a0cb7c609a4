"""Standing notices about the data itself, which limit what the figures can say."""

from dataclasses import dataclass

import numpy as np

from baserate.config.time import HOUR
from baserate.counts.counts import Counts
from baserate.counts.timeline import HOURLY
from baserate.counts.views import View
from baserate.incidents.registry import Incidents, Verdict
from baserate.shift.reference import Reference

# A notice about overflowing segments ends after a week without any.
_OVERFLOW_HOURS = 168


@dataclass
class Notices:
    last_overflow: int = 0

    def overflows(self, counts: Counts, hours: range) -> dict[int, str]:
        """The hours in which decisions fell into an `(other)` segment, each with its name."""
        segments = counts.vocabulary.segments
        if not segments.overflowed:
            return {}
        keys = counts.timeline.scores.between(HOURLY, hours.start, hours.stop).keys
        found: dict[int, str] = {}
        for name in segments.overflowed:
            own = keys[HOURLY.unpack(keys, "segment") == segments.codes[name]]
            found |= dict.fromkeys(np.unique(HOURLY.unpack(own, "hour")).tolist(), name)
        return found

    def step(
        self,
        now: int,
        overflow: dict[int, str],
        reference: Reference | None,
        view: View,
        incidents: Incidents,
    ) -> None:
        at = (now + 1) * HOUR
        if now in overflow:
            self.last_overflow = now
            verdict = Verdict(
                "too_many_segments",
                "all",
                "notice",
                now * HOUR,
                f"Past {view.model.max_segments:,} segments, new ones count as {overflow[now]}.",
                "Totals are still right.",
                "Take the field out of `segments` if it is an id, or raise `max_segments`.",
            )
            incidents.report("notice/segments", verdict, at)
        elif now - self.last_overflow >= _OVERFLOW_HOURS:
            incidents.resolve("notice/segments", at)

        if reference and reference.delay.positives_only.any():
            names = view.counts.vocabulary.actions.names
            actions = sorted(names[code] for code in np.flatnonzero(reference.delay.positives_only))
            verdict = Verdict(
                "only_positive_labels",
                "all",
                "notice",
                reference.first * HOUR,
                f"Only positives are ever labelled for the action {', '.join(actions)}.",
                "The positive rate and precision cannot be identified, and are given as bounds.",
                "If no label means a negative, say so under `labels.missing`.",
            )
            incidents.report("notice/labels", verdict, at)
        elif reference:
            incidents.resolve("notice/labels", at)
