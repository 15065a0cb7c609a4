"""A worker's place in its group, on a real broker."""

import time
from contextlib import closing

from baserate.config.kafka import Kafka
from baserate.runtime.kafka.client.assignor import Assignor, Claim
from baserate.runtime.kafka.client.clients import open_admin
from baserate.runtime.kafka.client.group import QUIET_FETCH_WAIT_MS, Group
from tests.kafka.fleet import eventually
from tests.support.kafka import create_topics


class SlowToDealNewPartitions(Assignor):
    has_been_slow = False

    def assign(self, cluster, members):
        (topic,) = members[0].metadata.topics
        if len(cluster.partitions_for_topic(topic)) > 1 and not self.has_been_slow:
            self.has_been_slow = True
            time.sleep(1.5 * QUIET_FETCH_WAIT_MS / 1000)
        return super().assign(cluster, members)


def test_a_rebalance_for_new_partitions_ends_though_it_outlasts_a_poll(kafka_servers):
    topic = create_topics(kafka_servers, grown=1)["grown"]
    kafka = Kafka(bootstrap_servers=kafka_servers, name=topic, session_timeout="3s")
    assignor = SlowToDealNewPartitions(lambda: Claim("url"))
    with open_admin(kafka) as admin, closing(Group(kafka, "worker", assignor)) as group:

        def is_dealt(count):
            group.poll()
            return group.membership and len(group.consumer.assignment()) == count

        group.join([topic], admin)
        eventually(lambda: is_dealt(1), "the first partition")
        admin.create_partitions({topic: 2})
        eventually(lambda: is_dealt(2), "both partitions")
    assert assignor.has_been_slow
