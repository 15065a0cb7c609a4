"""The rule by which a threshold is chosen."""

from typing import Literal, Self

from pydantic import Field, model_validator

from baserate.config.section import Section

# Far above allow, challenge, review and block; each action costs one pass over pairs of bins.
MAX_ACTIONS = 8

Goal = Literal["least_cost", "best_f_beta", "best_precision", "best_recall", "top_k", "cost_matrix"]


class ActionCosts(Section):
    """What taking an action costs. `positive` is scaled by `amount`, where a decision has one."""

    positive: float = Field(default=0.0, ge=0, allow_inf_nan=False)
    negative: float = Field(default=0.0, ge=0, allow_inf_nan=False)
    fee: float = Field(default=0.0, ge=0, allow_inf_nan=False)
    capacity: int | None = Field(default=None, gt=0)  # Decisions a day.


class Policy(Section):
    """A goal, pursued within any limits given. `cost_matrix` has its limits in `actions`."""

    goal: Goal = "least_cost"
    min_recall: float | None = Field(default=None, gt=0, le=1)
    min_precision: float | None = Field(default=None, gt=0, le=1)
    max_fpr: float | None = Field(default=None, gt=0, lt=1)
    capacity: int | None = Field(default=None, gt=0)  # Alerts a day.
    actions: dict[str, ActionCosts] = Field(
        default={}, max_length=MAX_ACTIONS
    )  # Lowest scores first.

    @model_validator(mode="after")
    def _goal_has_what_it_needs(self) -> Self:
        ceilings = (self.max_fpr, self.min_precision, self.capacity)
        if self.goal == "best_precision" and not self.min_recall:
            raise ValueError("`best_precision` needs `min_recall`")
        if self.goal == "best_recall" and not any(ceilings):
            raise ValueError("`best_recall` needs `max_fpr`, `min_precision` or `capacity`")
        if self.goal != "cost_matrix" and self.actions:
            raise ValueError("`actions` needs `goal: cost_matrix`")
        if self.goal == "cost_matrix" and len(self.actions) < 2:
            raise ValueError("`cost_matrix` needs two `actions` or more, lowest scores first")
        if self.goal == "cost_matrix" and (self.min_recall or any(ceilings)):
            raise ValueError("`cost_matrix` takes no limit but a `capacity` inside an action")
        return self

    def daily_capacity(self, review_capacity: int | None) -> int | None:
        """The most alerts a day; `top_k` falls back on the model's review capacity."""
        return self.capacity or (review_capacity if self.goal == "top_k" else None)

    def check_fits(self, alert_actions: tuple[str, ...], review_capacity: int | None) -> None:
        if self.goal == "top_k" and self.daily_capacity(review_capacity) is None:
            raise ValueError("`top_k` needs `capacity`, or the model's `review_capacity`")
        alerts = [action in alert_actions for action in self.actions]
        if alerts and (alerts != sorted(alerts) or alerts[0] or not alerts[-1]):
            raise ValueError(
                "the policy's `actions` go from the lowest scores to the highest: first one or "
                f"more that do not alert, then one or more of `alert_actions` {list(alert_actions)}"
            )
