"""A threshold that was chosen on one period, held against a later one."""

from dataclasses import dataclass, replace

from baserate.config import Model
from baserate.config.policy import Policy
from baserate.quality.outcomes import Outcomes
from baserate.remedy.choice import Choice
from baserate.remedy.thresholds import current_figures, policy_gap

# With fewer labelled positives, no loss could be credible, and so any choice would be confirmed.
MIN_POSITIVES = 30
# These goals go as far as a limit allows, so any room that is left later would better them.
_UP_TO_A_LIMIT = ("best_precision", "best_recall", "top_k")


@dataclass(frozen=True)
class Confirmation:
    holds: bool
    chosen: dict[str, float | None]
    current: dict[str, float | None]
    reason: str | None  # Why it does not hold.


def has_enough_labels(outcomes: Outcomes) -> bool:
    return bool(outcomes.positives.sum() * outcomes.known_share >= MIN_POSITIVES)


def confirm(choice: Choice, earlier: Outcomes, later: Outcomes, model: Model) -> Confirmation:
    """It holds unless, had it been serving later, it would have failed the policy."""
    edges = [*earlier.lower, float("inf")]
    alerts = later.lower >= edges[choice.first_alerted_bin]
    served = replace(
        later,
        alerted_positives=later.positives * alerts,
        alerted_negatives=later.negatives * alerts,
        alerted_unknown=later.unknown * alerts,
    )
    figures = current_figures(served, model), current_figures(later, model)
    policy = model.policy or Policy()
    gap = policy_gap(served, model.model_copy(update={"policy": policy}))
    if gap and gap.limit is None and policy.goal in _UP_TO_A_LIMIT:
        gap = None
    return Confirmation(gap is None, *figures, gap.summary if gap else None)
