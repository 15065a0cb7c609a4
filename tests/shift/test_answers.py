"""What is found after a person has accepted a change, dismissed it, or reset the reference."""

import pytest

from baserate import Monitor
from baserate.demo.simulation import ConceptShift, CovariateShift, LabelStall, PriorShift
from baserate.engine.commands import Accept, Dismiss, Reset, Undo
from baserate.engine.evaluator import Evaluator
from baserate.errors import BaserateError
from tests.support.traffic import DAY, ORIGIN, incidents, traffic


class Shift:
    """A stream that is watched up to a day, so that someone can step in."""

    def __init__(self, *shifts, days=36, per_day=5_000, seed=31):
        self.flow, self.day = traffic(days, per_day, shifts=shifts, seed=seed), 0
        self.monitor = Monitor({"models": {"fraud": self.flow.model}})

    def until(self, day):
        first, end, self.day = ORIGIN + self.day * DAY, ORIGIN + day * DAY, day
        tables = self.flow.decisions, self.flow.labels
        self.monitor.add(*(one[one["ts"].between(first, end, inclusive="left")] for one in tables))
        return self.open

    @property
    def open(self):
        return self.monitor.figures("fraud").incidents

    def tell(self, verb, id="first", **fields):
        """And restart, so that all of it must have been stored."""
        evaluators = self.monitor._playback._evaluators
        evaluators.check(command := verb(classifier="fraud", id=id, **fields))
        evaluators.apply(command)
        running = evaluators._evaluators["fraud"]
        running._state.judge = Evaluator(running.classifier, running.snapshot())._state.judge

    def opened_after(self, day):
        found = incidents(self.monitor)
        return found[found["opened"] > day]


@pytest.mark.parametrize(
    "shift",
    [
        CovariateShift(18),
        CovariateShift(18, segment="product=wallet", feature="velocity"),
        PriorShift(18, odds=4),
        ConceptShift(18),
    ],
    ids=str,
)
def test_an_accepted_change_is_not_reported_again(shift):
    watched = Shift(shift)
    (incident,) = watched.until(21)
    watched.tell(Accept, incident=incident.id)
    assert watched.until(36) == [] and watched.opened_after(21).empty


def test_what_an_accepted_change_does_to_the_scores_stays_normal_though_it_is_slight():
    watched = Shift(CovariateShift(17, deviations=1.5), days=30, per_day=1_000, seed=0)
    (incident,) = watched.until(19)
    watched.tell(Accept, incident=incident.id)
    watched.until(30)
    assert watched.opened_after(19).empty


def test_accepting_one_incident_leaves_the_others_and_can_be_undone():
    watched = Shift(CovariateShift(17), PriorShift(19, segment="region=eu", odds=5), days=28)
    moved, attack = watched.until(22)
    watched.tell(Accept, incident=moved.id)
    assert [one.id for one in watched.until(25)] == [attack.id]
    watched.tell(Undo, "second", undoes="first")
    assert {one.id for one in watched.until(28)} == {moved.id, attack.id}


@pytest.mark.parametrize(
    ("first", "further"),
    [
        (CovariateShift(17), CovariateShift(24)),
        (CovariateShift(17, 24), None),
        (PriorShift(17, odds=3), PriorShift(24, odds=2.5)),
    ],
    ids=["a feature moves on", "a feature goes back", "the rate rises again"],
)
def test_a_further_change_from_the_new_normal_is_found(first, further):
    watched = Shift(*filter(None, (first, further)), days=27)
    (incident,) = watched.until(20)
    watched.tell(Accept, incident=incident.id)
    watched.until(27)
    (found,) = watched.opened_after(20).itertuples()
    assert (found.kind, found.features) == (incident.kind, incident.features)
    assert 24 < found.opened < 26


def test_a_rate_that_goes_back_ends_its_acceptance():
    watched = Shift(PriorShift(16, 20, odds=4), PriorShift(30, odds=4), days=33, per_day=1_500)
    (incident,) = watched.until(19)
    watched.tell(Accept, incident=incident.id)
    assert watched.until(30) == []
    assert [one.kind for one in watched.until(33)] == [incident.kind]


def test_scores_are_still_watched_after_what_moved_them_is_accepted():
    watched = Shift(CovariateShift(17), days=26)
    watched.flow.decisions.loc[watched.flow.between(24), "score"] **= 2
    (incident,) = watched.until(20)
    watched.tell(Accept, incident=incident.id)
    assert watched.until(24) == [] and watched.until(24.2)


def test_a_dismissed_incident_comes_back_only_when_it_is_much_worse():
    watched = Shift(PriorShift(17, odds=3), PriorShift(25, odds=5), days=28)
    (incident,) = watched.until(19)
    watched.tell(Dismiss, incident=incident.id)
    assert watched.until(25) == [] and watched.monitor.triggers().empty
    (again,) = watched.until(28)
    assert again.id != incident.id and again.severity == "page"
    record = watched.monitor.record("fraud")
    assert "1 incident was dismissed" in record.summary and record.mark_of(incident.id).borne_out


def test_a_dismissed_concept_shift_stays_closed_as_its_features_are_found():
    watched = Shift(ConceptShift(18), days=24, seed=1)
    (incident,) = watched.until(19)
    watched.tell(Dismiss, incident=incident.id)
    assert watched.until(24) == []
    watched.tell(Undo, "second", undoes="first")
    assert set(watched.open[0].features) > set(incident.features)


def test_a_reset_is_undone_days_later_but_not_after_a_week():
    watched = Shift(CovariateShift(17), days=34)
    (incident,) = watched.until(19)
    period = {
        name: (ORIGIN + day * DAY).value // 1000 for name, day in (("start", 19), ("end", 33))
    }
    watched.tell(Reset, **period)
    assert watched.until(24) == []
    watched.tell(Undo, "second", undoes="first")
    assert [one.id for one in watched.until(26)] == [incident.id]
    watched.tell(Reset, "third", **period)
    watched.until(34)
    with pytest.raises(BaserateError, match="only for a week"):
        watched.tell(Undo, "fourth", undoes="third")


def test_a_stalled_label_feed_is_never_normal():
    watched = Shift(LabelStall(17, 20), days=20)
    (incident,) = watched.until(19)
    with pytest.raises(BaserateError, match="silence it"):
        watched.tell(Accept, incident=incident.id)
