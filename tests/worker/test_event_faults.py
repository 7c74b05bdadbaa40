"""Senders retry until they are acknowledged, while every part of the deployment fails in turn."""

import math
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import count

import httpx
import pytest

from fairrec_app.launch import free_port, running_service
from tests.servers import eventually
from tests.service import QUICK, Api, Stack, fallback, new_stack, path_of

BATCH = 20
EVENTS_OF_VERSION = """
import sys
from fairrec_app import jobs
from fairrec_app.store.datasets import DatasetJob
dataset = jobs.get(DatasetJob, sys.argv[1]).load()
print(*dataset.user_ids.take(dataset.events.user).to_pylist())
"""


class Replica:
    def __init__(self, stack, exits):
        self.stack, self.exits, self.port = stack, exits, free_port()
        self.start()
        self.api = exits.enter_context(Api(self.service.url, self.service.key))

    def start(self):
        service = running_service(self.stack.home, self.stack.env, self.port)
        self.service = self.exits.enter_context(service)

    def kill_and_restart(self):
        self.service.process.kill()
        self.service.process.wait()
        self.start()


class Senders:
    """Each event has a user of its own, so a version shows which were lost or doubled."""

    def __init__(self, replicas, dataset):
        self.replicas, self.path = replicas, f"{path_of(dataset)}/events"
        self.acknowledged, self.failures, self.stopping = [], 0, threading.Event()
        self._numbers, self._hurry_until = count(), 0

    def send(self):
        while not self.stopping.is_set():
            number = next(self._numbers)
            ids = [f"sent-{number}-{place}" for place in range(BATCH)]
            self.until_acknowledged(ids, number)
            self.acknowledged.append(ids)
            if number % 3 == 0:  # as if the reply had been lost
                assert self.until_acknowledged(ids, number + 1)["duplicates"] == BATCH
            time.sleep(0.005 if time.monotonic() < self._hurry_until else 0.2)

    def until_acknowledged(self, ids, start):
        events = [{"user_id": id_, "item_id": "job01", "rating": 5, "event_id": id_} for id_ in ids]
        for attempt in range(start, start + 3000):
            api = self.replicas[attempt % len(self.replicas)].api
            with suppress(httpx.TransportError):
                if (reply := api.post(self.path, json={"events": events})).status_code != 503:
                    return reply.raise_for_status().json()
            self.failures += 1
            time.sleep(0.1)
        raise AssertionError("The service never came back.")

    def go_on(self, batches=15):
        """At full speed until just after the next fault, which so meets requests in flight."""
        wanted, self._hurry_until = len(self.acknowledged) + batches, math.inf
        eventually(lambda: len(self.acknowledged) >= wanted, pause=0.01)
        self._hurry_until = time.monotonic() + 1


@pytest.mark.parametrize("kind", ["embedded", "servers"])
def test_no_acknowledged_event_is_lost_or_counted_twice(kind, tmp_path, small_files):
    with new_stack(kind, tmp_path, FAIRREC_LEASE_SECONDS="3") as stack, ExitStack() as exits:
        if kind == "servers":
            exits.enter_context(stack.worker())
        replicas = [Replica(stack, exits) for _ in range(2 if kind == "servers" else 1)]
        api = replicas[0].api
        dataset = api.upload(small_files)
        body = {"run_id": api.train(dataset, **QUICK)["id"], "reason": "a test"}
        api.put("/v1/aliases/live", json=body).raise_for_status()

        senders, faults = Senders(replicas, dataset), [replicas[0].kill_and_restart]
        if kind == "servers":
            faults += [stack.redis.stop, stack.redis.start]
            faults += 2 * [lambda: (stack.postgres.stop(), stack.postgres.start())]
        with ThreadPoolExecutor(4) as threads:
            sending = [threads.submit(senders.send) for _ in range(4)]
            try:
                for fault in faults:
                    senders.go_on()
                    fault()
                api.upload({"interactions": "user_id,item_id\na,x\n"})  # the worker is back
                senders.go_on()
                api.finish(api.post(f"{path_of(dataset)}/versions"))
                senders.go_on()
            finally:
                senders.stopping.set()
        for each in sending:
            each.result()
        assert senders.failures

        first, last = senders.acknowledged[0], senders.acknowledged[-1]
        for number, replica in enumerate(replicas):
            eventually(lambda api=replica.api: fallback(api, "live", last[0]) == "history")
            assert fallback(replica.api, "live", first[0]) == "history"
            assert senders.until_acknowledged(first, number)["duplicates"] == BATCH

        if kind == "embedded":  # What waits for a version also survives in a backup.
            assert stack.command("backup", tmp_path / "backup").returncode == 0
            stack = Stack(tmp_path / "restored")
            assert stack.command("restore", tmp_path / "backup").returncode == 0
            senders.replicas = [Replica(stack, exits)]
            api = senders.replicas[0].api
            assert senders.until_acknowledged(last, 0)["duplicates"] == BATCH
        version = api.finish(api.post(f"{path_of(dataset)}/versions"))
        stored = stack.python("-c", EVENTS_OF_VERSION, version["id"]).stdout.split()
        sent = [id_ for ids in senders.acknowledged for id_ in ids]
        assert Counter(id_ for id_ in stored if id_.startswith("sent-")) == Counter(sent)
