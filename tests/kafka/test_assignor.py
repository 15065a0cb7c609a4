from collections import Counter
from dataclasses import replace
from functools import partial
from unittest.mock import Mock

from hypothesis import given
from hypothesis import strategies as st

from baserate.runtime.kafka.client.assignor import Assignor, Claim


def deal(partitions, claims, for_anyone=()):
    """As the group's leader does it. Each member learns of every partition's owner."""
    members = [
        Mock(
            member_id=name,
            metadata=Assignor(partial(replace, claim, url=name)).metadata(partitions),
        )
        for name, claim in claims.items()
    ]
    leader = Assignor(None, for_anyone)
    shares = leader.assign(Mock(partitions_for_topic=partitions.get), members)
    leader.on_assignment(shares[members[0].member_id], 1)
    return leader.urls


def claims_after(dealt, members):
    return {
        member: Claim("", frozenset(key for key, owner in dealt.items() if owner == member))
        for member in members
    }


@given(st.lists(st.integers(0, 12), min_size=1, max_size=4), st.integers(1, 5))
def test_a_new_worker_takes_an_even_share_and_nothing_else_moves(counts, workers):
    partitions = {f"topic-{index}": range(count) for index, count in enumerate(counts)}
    members = [f"worker-{index}" for index in range(workers)]
    before = deal(partitions, claims_after({}, members))
    after = deal(partitions, claims_after(before, [*members, "new"]))

    assert len(after) == sum(counts)
    for topic in partitions:
        held = Counter(owner for key, owner in after.items() if key.topic == topic)
        shares = [held[member] for member in [*members, "new"]]
        assert max(shares) - min(shares) <= 1
    assert {owner for key, owner in after.items() if before[key] != owner} <= {"new"}


def test_a_restarted_worker_gets_the_shards_that_are_on_its_disk():
    stayed = Claim("", owned=frozenset(("rows", index) for index in range(4)))
    restarted = Claim("", on_disk=frozenset({("rows", 0), ("rows", 2)}))
    dealt = deal({"rows": range(4)}, {"stayed": stayed, "restarted": restarted})
    assert {key.partition for key, owner in dealt.items() if owner == "restarted"} == {0, 2}


def test_only_the_configuration_in_force_gets_more_than_shards():
    partitions = {"rows": range(2), "decisions": range(2)}
    old = Claim("", configuration="a", latest=(1, "a"))
    new = Claim("", configuration="b", latest=(2, "b"))
    dealt = deal(partitions, {"old": old, "new": new}, for_anyone=["rows"])
    assert Counter((key.topic, owner) for key, owner in dealt.items()) == {
        ("decisions", "new"): 2,
        ("rows", "new"): 1,
        ("rows", "old"): 1,
    }
    left = deal(partitions, {"old": replace(old, latest=new.latest)}, for_anyone=["rows"])
    assert {key.topic for key in left} == {"rows"}
