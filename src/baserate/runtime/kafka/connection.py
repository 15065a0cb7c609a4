"""A session's three clients. Opening or closing them can hang when a broker dies halfway."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass

from kafka import KafkaAdminClient
from kafka.errors import KafkaError, KafkaTimeoutError

from baserate.runtime.kafka.client.assignor import Assignor
from baserate.runtime.kafka.client.clients import CONNECT_TIMEOUT_MS, open_admin, patience
from baserate.runtime.kafka.client.group import Group
from baserate.runtime.kafka.client.hanging import HangingTransactions
from baserate.runtime.kafka.client.markers import Markers
from baserate.runtime.kafka.client.threads import in_background, in_time
from baserate.runtime.kafka.client.transactions import Transactions
from baserate.runtime.kafka.state.worker_state import WorkerState


@dataclass(frozen=True)
class Connection:
    admin: KafkaAdminClient
    transactions: Transactions
    group: Group
    assignor: Assignor
    hanging: HangingTransactions


@contextmanager
def connected(state: WorkerState) -> Iterator[Connection]:
    clients, seconds = ExitStack(), patience(state.kafka) + CONNECT_TIMEOUT_MS / 1000
    opening = in_background(lambda: _connect(state, clients), "connecting")
    try:
        try:
            connection = opening.result(seconds)
        except TimeoutError:
            raise KafkaTimeoutError(f"connecting took over {seconds:g} seconds") from None
        yield connection
    finally:

        def close(_: object) -> None:
            with suppress(KafkaError):
                in_time(clients.close, seconds, "closing")

        opening.add_done_callback(close)  # At once, unless the opening was given up on.


def _connect(state: WorkerState, clients: ExitStack) -> Connection:
    kafka, topics = state.kafka, state.topics
    assignor = Assignor(state.claim, for_anyone=[topics.rows])
    admin = clients.enter_context(open_admin(kafka))
    topics.prepare(admin)
    markers = Markers(admin, patience(kafka))
    transactions = Transactions(kafka, state.worker_id, markers)
    clients.enter_context(closing(transactions)).begin(topics.written)
    group = clients.enter_context(closing(Group(kafka, state.worker_id, assignor)))
    group.join([*topics.inputs, topics.rows, topics.changes], admin)
    hanging = HangingTransactions(kafka, markers, topics.written)
    return Connection(admin, transactions, group, assignor, hanging)
