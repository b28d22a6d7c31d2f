"""Measures the service's latency, and its throughput under load relative to the library's."""

import io
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil
from common import measure_seconds, post_clip, split_by_session, start_service

from talkprint import Gallery
from talkprint.workers import Workers

CLIENT_COUNT, LOAD_SECONDS = 16, 60


def post_verification(client, entry):
    return post_clip(client, "verify", entry.clip, name=entry.speaker)


def get_resident_megabytes(server):
    process = psutil.Process(server.pid)
    return sum(p.memory_info().rss for p in [process, *process.children()]) / 2**20


def print_latency(client, probes):
    latencies = [measure_seconds(post_verification, client, entry) for entry in probes * 3]
    print(f"One client: median {1000 * np.median(latencies):.0f} ms for a 3 s clip of grid")


def print_throughput(client, server, probes, library_rate):
    expected = {
        entry.id: post_verification(client, entry).raise_for_status().json() for entry in probes
    }
    start = time.perf_counter()

    def run_client(_):
        outcomes = Counter()
        for entry in cycle(probes):
            if time.perf_counter() > start + LOAD_SECONDS:
                return outcomes
            response = post_verification(client, entry)
            is_expected = response.json() == expected[entry.id]
            outcomes["expected" if is_expected else response.status_code] += 1

    megabytes = []
    with ThreadPoolExecutor(CLIENT_COUNT) as executor:
        results = executor.map(run_client, range(CLIENT_COUNT))
        for _ in range(4):
            time.sleep(LOAD_SECONDS / 4)
            megabytes.append(round(get_resident_megabytes(server)))
        outcomes = sum(results, Counter())
    rate = outcomes["expected"] / (time.perf_counter() - start)
    print(f"{CLIENT_COUNT} clients: responses {dict(outcomes)}; memory {megabytes} MB")
    print(f"{rate:.1f} clips/s, {rate / library_rate:.0%} of the library's {library_rate:.1f}")


def main():
    entries = [replace(entry, text=None) for entry in split_by_session("grid")[0]]
    probes = entries[::3]
    with tempfile.TemporaryDirectory() as directory:
        gallery = Gallery(Path(directory, "g.db"), workers=Workers(fork=sys.platform == "linux"))
        gallery.enroll_all([entry for entry in entries if entry not in probes])
        # Copies, because a batch extracts a repeated clip only once.
        copies = [replace(entry, clip=io.BytesIO(entry.clip.read_bytes())) for entry in probes * 12]
        library_rate = len(copies) / measure_seconds(lambda: list(gallery.verify_all(copies)))
        with start_service(gallery.path) as (client, server):
            print_latency(client, probes)
            print_throughput(client, server, probes, library_rate)


if __name__ == "__main__":
    main()
