"""Users' own conditions, and river detectors, on the series that the monitor keeps."""

from baserate.config.section import Section


class Rule(Section):
    when: str
    segment: str = "all"


class Detector(Section):
    river: str
    series: str
    segment: str = "all"
