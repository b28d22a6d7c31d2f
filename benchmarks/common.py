"""Helpers shared by the benchmarks."""

import argparse
import csv
import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager

from paths import CACHE, DATA

from talkprint import read_corpus
from talkprint.degradations import parse_condition
from talkprint.evaluation import evaluate
from talkprint.training.feature_cache import FeatureCache
from talkprint.workers import Workers

TIMIT = "deepfake-timit (real voices, GAN-swapped faces)"
# The shipped background model is trained on the other five classes.
UNSEEN_NOISES = "chainsaw", "dog-bark", "fire-crackling", "person-sneeze", "sea-waves"
# A child inherits its parent's peak memory, so a small intermediate process launches the command.
MEMORY_LAUNCHER = """import resource, subprocess, sys
subprocess.run(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"""


def select_sections(names, description):
    """Return the section names on the command line, by default all of `names`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", choices=list(names))
    return parser.parse_args().sections or list(names)


def split_by_session(corpus):
    """Return the entries of session 1, and those of the later sessions."""
    entries = read_corpus(DATA / corpus)
    return [e for e in entries if e.session == "1"], [e for e in entries if e.session != "1"]


def write_manifest(path, entries):
    with path.open("w", newline="") as file:
        rows = ([entry.clip, entry.speaker, entry.text or ""] for entry in entries)
        csv.writer(file).writerows([["path", "speaker", "text"], *rows])
    return path


def parse_conditions(*labels):
    """Parse conditions, with LibriSpeech babble and the noises that no model is trained on."""
    babble = [e.clip for e in read_corpus(DATA / "voices") if "libri" in str(e.speaker)][1:250:5]
    noises = [p for name in UNSEEN_NOISES for p in sorted((DATA / "noise").glob(f"{name}-*"))]
    return [parse_condition(label, babble=babble, noises=noises) for label in labels]


def run_evaluation(corpus, condition_labels, **options):
    """Evaluate on all cores, and return the results by condition label and then by part."""
    evaluation = evaluate(
        read_corpus(DATA / corpus),
        conditions=parse_conditions(*condition_labels),
        cache=FeatureCache(CACHE),
        workers=Workers(fork=sys.platform == "linux"),
        **options,
    )
    results = {}
    for result in evaluation.results:
        results.setdefault(result.condition.label, {})[result.part] = result
    return results


def format_errors_and_eer(result):
    return f"{result.summary.identification.errors} / {100 * result.summary.eer:.1f}"


def print_markdown(title, headers, rows):
    print(f"\n{title}\n\n| {' | '.join(headers)} |\n{'|---' * len(headers)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def measure_seconds(function, *arguments):
    """Return the wall-clock duration of `function(*arguments)`."""
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def run_command(*arguments):
    """Run `talkprint ARGUMENTS --json`, and return its objects, seconds and peak memory in MB."""
    launcher = sys.executable, "-Sc", MEMORY_LAUNCHER
    command = *launcher, sys.executable, "-m", "talkprint", *arguments, "--json"
    start = time.perf_counter()
    output = subprocess.run(command, capture_output=True).stdout
    *objects, peak_megabytes = map(json.loads, output.splitlines())
    return objects, time.perf_counter() - start, peak_megabytes


@contextmanager
def start_service(gallery_path, *options):
    """Run `talkprint serve` on a free loopback port, and yield an HTTP client and the process."""
    import httpx

    command = sys.executable, "-m", "talkprint", "serve", "--port=0", f"--gallery={gallery_path}"
    with subprocess.Popen(
        [*command, *options], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            url, token = re.findall(r"(http\S+)/#token=(.+)", server.stdout.readline())[0]
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=url, headers=headers, timeout=120) as client:
                yield client, server
        finally:
            server.terminate()


def post_clip(client, route, clip, **form):
    """POST the file `clip` to /v1/ROUTE, and return the response."""
    return client.post(f"/v1/{route}", data=form, files={"clip": (clip.name, clip.read_bytes())})
