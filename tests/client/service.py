"""A service that logs before a fork, in two kinds of child and after them, and never flushes."""

import multiprocessing
import os
import sys

from baserate_client import Client, Serve

IDS = ["after", "connected", "forked", "multiprocessing", "unsent at the fork"]

if __name__ == "__main__":
    address, *topic = sys.argv[1:]
    if topic:
        from baserate_client.kafka import Kafka
    destination = Kafka(address, decisions=topic[0]) if topic else Serve(address)
    client = Client(destination, interval=3600, timeout=60)

    def log(id):
        assert client.log_decision(id, 0.5, action="allow")

    log("connected")
    assert client.flush()
    log("unsent at the fork")
    if not (child := os.fork()):
        log("forked")
        assert client.counts.waiting == 1
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0
    process = multiprocessing.get_context("fork").Process(target=log, args=["multiprocessing"])
    process.start()
    process.join()
    log("after")
