"""Standing notices about the data itself, which limit what the figures can say."""

from dataclasses import dataclass

import numpy as np

from baserate.config.kinds import Kind
from baserate.config.time import HOUR
from baserate.counts.timeline import HOURLY
from baserate.incidents.registry import Finding, Resolution, Verdict
from baserate.shift.interface import Detector, Explained, Step
from baserate.shift.span import Span
from baserate.shift.stats.windows import LONGEST


@dataclass
class NoticeDetector(Detector):
    last_overflow: int = 0

    def update(self, step: Step, explained: Explained) -> list[Finding]:
        return [*self._overflow(step), *step.span.once(_one_sided_labels)]

    def _overflow(self, step: Step) -> list[Finding]:
        now, name = step.now, step.span.once(_overflows).get(step.now)
        if name is None:
            return [Resolution("notice/segments")] if now - self.last_overflow >= LONGEST else []
        self.last_overflow = now
        verdict = Verdict(
            key="notice/segments",
            kind=Kind.TOO_MANY_SEGMENTS,
            segment="all",
            severity="notice",
            onset=now * HOUR,
            summary=f"Past {step.view.model.max_segments:,} segments, new ones count as {name}.",
            impact="Totals are still right.",
            advice="Take the field out of `segments` if it is an id, or raise `max_segments`.",
        )
        return [verdict]


def _overflows(span: Span) -> dict[int, str]:
    """The hours in which decisions fell into an `(other)` segment, each with its name."""
    counts = span.view.counts
    segments = counts.vocabulary.segments
    if not segments.overflowed:
        return {}
    keys = counts.timeline.scores.between(HOURLY, span.hours.start, span.hours.stop).keys
    found: dict[int, str] = {}
    for name in segments.overflowed:
        own = keys[HOURLY.unpack(keys, "segment") == segments.codes[name]]
        found |= dict.fromkeys(np.unique(HOURLY.unpack(own, "hour")).tolist(), name)
    return found


def _one_sided_labels(span: Span) -> list[Finding]:
    if not (reference := span.reference):
        return []
    names = span.view.counts.vocabulary.actions.names
    actions = sorted(names[code] for code in np.flatnonzero(reference.delay.positives_only))
    if not actions:
        return [Resolution("notice/labels")]
    verdict = Verdict(
        key="notice/labels",
        kind=Kind.ONLY_POSITIVE_LABELS,
        segment="all",
        severity="notice",
        onset=reference.first * HOUR,
        summary=f"Only positives are ever labelled for the action {', '.join(actions)}.",
        impact="The positive rate and precision cannot be identified, and are given as bounds.",
        advice="If no label means a negative, say so under `labels.missing`.",
    )
    return [verdict]
