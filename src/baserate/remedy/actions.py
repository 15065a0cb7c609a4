"""The cheapest way to share the score range among several actions, each within its capacity."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from baserate.arrays import Floats
from baserate.config.policy import ActionCosts
from baserate.quality.outcomes import Outcomes
from baserate.remedy.curve import from_the_bottom


def cheapest_actions(outcomes: Outcomes, actions: Sequence[ActionCosts]) -> NDArray[np.intp] | None:
    """Each bin's action, never falling as the score rises; None if capacities allow no plan."""
    decisions = from_the_bottom(outcomes.positives + outcomes.negatives)
    cuts = np.arange(len(decisions))
    # Over all of these matrices, the row is where an action begins and the column where it ends.
    taken = decisions - decisions[:, None]
    cheapest = np.where(cuts == 0, 0, np.inf)
    beginnings = []
    for action in actions:
        spent = from_the_bottom(bin_costs(outcomes, action))
        allowed = cuts >= cuts[:, None]
        if action.capacity:
            allowed &= taken <= action.capacity * outcomes.days
        total = np.where(allowed, (cheapest - spent)[:, None] + spent, np.inf)
        # Searching from the top settles a tie for the milder action.
        beginnings.append(cuts[-1] - total[::-1].argmin(axis=0))
        cheapest = total.min(axis=0)
    if np.isinf(cheapest[-1]):
        return None
    edges = [cuts[-1]]
    for beginning in reversed(beginnings):
        edges.append(beginning[edges[-1]])
    return np.arange(len(actions)).repeat(np.diff(edges[::-1]))


def bin_costs(outcomes: Outcomes, action: ActionCosts) -> Floats:
    return (
        action.positive * outcomes.positive_amount
        + action.negative * outcomes.negatives
        + action.fee * (outcomes.positives + outcomes.negatives)
    )
