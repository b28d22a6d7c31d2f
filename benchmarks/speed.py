"""Times the library, the command line and the service, against the peer stack and decoding alone.

Usage: python benchmarks/speed.py [batch] [clips] [long] [others]
"""

import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import av
import numpy as np
import peer
from common import (
    TIMIT,
    measure_seconds,
    post_clip,
    print_markdown,
    run_command,
    select_sections,
    split_by_session,
    start_service,
    write_manifest,
)
from large_clips import LOOP_SECONDS, write_1080p60_clip, write_looped_clip
from paths import DATA, MODELS

from talkprint import Entry, Gallery
from talkprint.workers import Workers

OTHER_SCRIPTS = "limits", "service", "scale", "engine_speed", "evaluation_speed", "metrics_speed"
ROUND_COUNT = 3
SHORT_CLIP = DATA / "grid/s1/bgbu2n.mp4"
ENROLLMENT, PROBES = split_by_session("deepfake-timit")
CLAIM, PROMPT = PROBES[0].speaker, "4719"


def decode_clip(path):
    """Decode every frame on one thread, the lower bound on any method, and return the seconds."""
    with av.open(path) as container:
        for stream in container.streams:
            stream.codec_context.thread_count = 1
        for _ in container.decode():
            pass
        return container.duration / av.time_base


def measure_interleaved(functions):
    """Return each function's median seconds, interleaved so that background load affects all."""
    rounds = [[*map(measure_seconds, functions)] for _ in range(ROUND_COUNT)]
    return np.median(rounds, axis=0).tolist()


def run_python(*arguments):
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)


def post_checked(client, route, clip, **form):
    post_clip(client, route, clip, **form).raise_for_status()


class BenchmarkGallery:
    """A gallery of 22 people, accessed through the library and the command line."""

    def __init__(self, directory, title, model_directory=None):
        self.title, self.path = title, directory / f"{title}.db"
        self.options = [f"--models={model_directory}"] if model_directory else []
        manifest = write_manifest(directory / "enrollment.csv", ENROLLMENT)
        system = [] if model_directory else ["--system=default"]
        _, seconds, megabytes = self.run_command("enroll", "--from", manifest, *system)
        print(f"Enrolling 22 people from 132 clips, {title}: {seconds:.1f} s in {megabytes:.0f} MB")
        self.gallery = Gallery(self.path, models=model_directory)

    def run_command(self, *arguments):
        objects, seconds, megabytes = run_command(
            *arguments, f"--gallery={self.path}", *self.options
        )
        if not objects or all("error" in result for result in objects):
            sys.exit(f"`talkprint {arguments[0]}` failed: {objects}")
        return objects, seconds, megabytes


def print_batch_timings(directory, targets):
    clips, manifest = [e.clip for e in PROBES], write_manifest(directory / "probes.csv", PROBES)
    workers, duration = Workers(fork=sys.platform == "linux"), sum(map(decode_clip, clips))

    def identify_over_http(client):
        with ThreadPoolExecutor(4) as executor:
            list(executor.map(partial(post_checked, client, "identify"), clips))

    rows = []
    for target in targets:
        with start_service(target.path, *target.options) as (client, _):
            methods = {
                "decoding alone": lambda: list(workers.map(decode_clip, clips, "")),
                "the peer stack": partial(run_python, peer.__file__, *clips),
                "`identify`": partial(target.run_command, "identify", "--from", manifest),
                "the library": lambda gallery=target.gallery: list(gallery.identify_all(PROBES)),
                "the service": partial(identify_over_http, client),
            }
            decoding_seconds, peer_seconds, *_ = timings = measure_interleaved(methods.values())
        for method, seconds in zip(methods, timings, strict=True):
            ratios = np.round([seconds / decoding_seconds, peer_seconds / seconds], 2)
            rows.append(
                [target.title, method, f"{seconds:.1f}", round(duration / seconds), *ratios]
            )
    headers = "Models", "Method", "Seconds", "x real time", "x decoding time", "x the peer's speed"
    print_markdown(f"{TIMIT}: identifying 88 clips, {duration:.0f} s in all.", headers, rows)
    gallery = targets[0].gallery
    claims = [Entry(clip=clips[0], id="", speaker=person.name) for person in gallery.people()]
    (seconds,) = measure_interleaved([lambda: list(gallery.verify_all(claims))])
    print(f"\nOne clip, claimed to be each of 22 people: {seconds:.2f} s")


def build_clip_tasks(target, client, clip):
    """Return each task as functions that use the library, the command line and the service."""
    gallery, run, post = (
        target.gallery,
        target.run_command,
        partial(post_checked, client, clip=clip),
    )
    return {
        "Identify": (
            partial(gallery.identify, clip),
            partial(run, "identify", clip),
            partial(post, "identify"),
        ),
        "Verify": (
            partial(gallery.verify, CLAIM, clip),
            partial(run, "verify", CLAIM, clip),
            partial(post, "verify", name=CLAIM),
        ),
        "Verify a prompt": (
            partial(gallery.verify, CLAIM, clip, text=PROMPT),
            partial(run, "verify", CLAIM, clip, f"--text={PROMPT}"),
            partial(post, "verify", name=CLAIM, text=PROMPT),
        ),
        "Inspect": (
            partial(gallery.inspect, clip),
            partial(run, "inspect", clip),
            partial(post, "lips"),
        ),
        "Enroll, then remove": (
            lambda: (gallery.enroll("new", clip), gallery.remove("new")),
            lambda: (run("enroll", "new", clip), run("remove", "new")),
            lambda: (
                post("people", name="new"),
                client.delete("/v1/people/new").raise_for_status(),
            ),
        ),
    }


def print_clip_timings(directory, targets):
    large_clip, rows = write_1080p60_clip(DATA / "grid/s4/bbaf2a.mp4", directory / "hd.mp4"), []
    for size, clip in ("small", SHORT_CLIP), ("1080p60", large_clip):
        timings = measure_interleaved([partial(decode_clip, clip), partial(peer.embed_clip, clip)])
        for task, seconds in zip(["Decode", "The peer stack"], timings, strict=True):
            rows.append([size, "", task, f"{seconds:.2f}", "", ""])
        for target in targets:
            with start_service(target.path, *target.options) as (client, _):
                for task, functions in build_clip_tasks(target, client, clip).items():
                    if size == "small" or task == "Verify":
                        cells = (f"{seconds:.2f}" for seconds in measure_interleaved(functions))
                        rows.append([size, target.title, task, *cells])
    headers = "Clip", "Models", "Task", "Library", "Command, cold start", "Service"
    print_markdown("Seconds for one 3 s clip of grid, in a gallery of 22.", headers, rows)
    (seconds,) = measure_interleaved([partial(run_python, "-m", "talkprint", "--help")])
    print(f"\n`--help`: {seconds:.2f} s")


def print_long_clip_timings(directory, targets):
    rows = []
    for minutes in 0.5, 3, 10, 30:
        repeat_count = round(minutes * 60 / LOOP_SECONDS)
        clip = write_looped_clip(SHORT_CLIP, directory / "long.mp4", repeat_count)
        costs = (target.run_command("identify", clip)[1:] for target in targets)
        rows.append(
            [minutes, *(f"{seconds:.1f} s, {megabytes:.0f} MB" for seconds, megabytes in costs)]
        )
    headers = ["Minutes", *(target.title for target in targets)]
    print_markdown("Identifying a looped clip of grid.", headers, rows)


SECTIONS = {
    "batch": print_batch_timings,
    "clips": print_clip_timings,
    "long": print_long_clip_timings,
}


def main():
    sections = select_sections([*SECTIONS, "others"], __doc__)
    if functions := [SECTIONS[section] for section in sections if section in SECTIONS]:
        with tempfile.TemporaryDirectory() as temporary:
            directory = Path(temporary)
            targets = [
                BenchmarkGallery(directory, "built-in"),
                BenchmarkGallery(directory, "pretrained", MODELS),
            ]
            for print_timings in functions:
                print_timings(directory, targets)
    for script in OTHER_SCRIPTS if "others" in sections else ():
        subprocess.run([sys.executable, Path(__file__).with_name(f"{script}.py")], check=True)


if __name__ == "__main__":
    main()
