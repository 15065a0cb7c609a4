"""The rule by which a threshold is chosen."""

from typing import Literal

from baserate.config.section import Section


class Policy(Section):
    goal: Literal["least_cost"] = "least_cost"
