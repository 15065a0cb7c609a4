import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from kafka import KafkaConsumer, TopicPartition

from baserate import BaserateError
from baserate.config import Config
from baserate.config.time import DAY, HOUR
from baserate.demo.live import CatchingUp, send_to_kafka, serve_with_traffic
from baserate.demo.simulation import simulate
from baserate.runtime.process import wall_time
from tests.support.kafka import create_topics

FULL_SPEED = 1e6


def recent_stream():
    return simulate(3, 300, start=(wall_time() // DAY - 3) * DAY)


def test_traffic_never_overtakes_the_wall_clock():
    now = wall_time()
    pace = CatchingUp(FULL_SPEED, start=now + DAY)
    assert pace.due(np.array([now - DAY, now - HOUR, now + HOUR])) == 2


def test_the_live_demo_serves_its_traffic_until_it_is_stopped(capsys):
    stream, stop, printed, counted = recent_stream(), threading.Event(), "", 0
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(serve_with_traffic, stream, 0, FULL_SPEED, stop)
        try:
            while counted < len(stream.decisions) and not running.done():
                time.sleep(0.1)
                printed += capsys.readouterr().out
                if url := re.search(r"http://[\d.:]+", printed):
                    rows = httpx.get(f"{url[0]}/v1/daily?segment=all", timeout=60).json()
                    counted = sum(row["decisions"] for row in rows)
        finally:
            stop.set()
        running.result()
    assert counted == len(stream.decisions)


def test_the_traffic_can_go_to_kafka(kafka_servers):
    stream, topics = recent_stream(), create_topics(kafka_servers, decisions=1, labels=1)
    config = Config.model_validate(
        stream.settings | {"kafka": {"bootstrap_servers": kafka_servers, **topics}}
    )
    send_to_kafka(stream, config, FULL_SPEED, threading.Event())
    consumer = KafkaConsumer(bootstrap_servers=kafka_servers)
    ends = consumer.end_offsets([TopicPartition(topic, 0) for topic in topics.values()])
    consumer.close()
    assert sorted(ends.values()) == [len(stream.labels), len(stream.decisions)]


def test_traffic_for_kafka_needs_a_kafka_section():
    stream = recent_stream()
    with pytest.raises(BaserateError, match="`kafka` section"):
        send_to_kafka(stream, stream.config, FULL_SPEED, threading.Event())
