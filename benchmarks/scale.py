"""Times galleries of 100 and 10,000 people with synthetic features.

Usage: python benchmarks/scale.py [PERSON_COUNT]
"""

import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import numpy as np
from common import measure_seconds

from talkprint import Gallery
from talkprint.gallery import loader
from talkprint.gallery.options import GalleryOptions, build_settings, create_pipeline
from talkprint.gallery.repository import open_repository
from talkprint.gallery.updates import adapt_gallery
from talkprint.recognition.references import MAX_COHORT_SIZE
from talkprint.storage.repository import StoredClip
from talkprint.synthetic import SyntheticSpeaker

WORDS = "four seven one nine two six five"
EXAMPLE_COUNT, MATED_PROBE_COUNT, NON_MATED_PROBE_COUNT = 6, 400, 50
SPEAKER_VARIANCE_FRACTION = 0.25  # the rest is between a speaker's clips
PROBE_SEED = 9


@cache
def load_examples():
    """Return the pipeline, one probe, and the enrollment features of a few synthetic speakers."""
    pipeline = create_pipeline(GalleryOptions("default"))
    speakers = map(SyntheticSpeaker, range(EXAMPLE_COUNT))
    clips = [pipeline.extract_clip(speaker.synthesize_clip(WORDS, 0)) for speaker in speakers]
    return pipeline, pipeline.extract_probe(clips[0]), [*map(pipeline.extract_enrollment, clips)]


@cache
def compute_moments(expert_name, key):
    """Return the elementwise mean and standard deviation of one tensor over the examples."""
    tensors = [example.experts[expert_name].tensors[key] for example in load_examples()[2]]
    if tensors[0].ndim > 1:  # one row for each segment of the clip
        tensors = [tensor[:1] for tensor in tensors]
    return np.mean(tensors, axis=0, dtype=np.float32), np.std(tensors, axis=0, dtype=np.float32)


def simulate_features(person, clip_seed):
    """Return an example's features, with each signed tensor replaced by Gaussian noise."""
    example = load_examples()[2][0]
    speaker_rng, clip_rng = (
        np.random.default_rng(person),
        np.random.default_rng([person, clip_seed, 1]),
    )

    def simulate_tensor(expert_name, key, tensor):
        if tensor.dtype.kind != "f" or not (tensor < 0).any():  # counts and precisions
            return tensor
        mean, std = compute_moments(expert_name, key)
        noise = SPEAKER_VARIANCE_FRACTION**0.5 * speaker_rng.standard_normal(mean.shape, np.float32)
        noise += (1 - SPEAKER_VARIANCE_FRACTION) ** 0.5 * clip_rng.standard_normal(
            mean.shape, np.float32
        )
        return (mean + std * noise).astype(tensor.dtype)

    experts = {
        name: replace(
            f, tensors={key: simulate_tensor(name, key, t) for key, t in f.tensors.items()}
        )
        for name, f in example.experts.items()
    }
    return replace(example, experts=experts)


def simulate_probe(person):
    probe, experts = load_examples()[1], simulate_features(person, PROBE_SEED).experts
    return replace(probe, experts={name: experts[name] for name in probe.experts})


def build_gallery(path, person_count):
    pipeline = load_examples()[0]
    with open_repository(path).begin_write() as transaction:
        transaction.put_settings(build_settings(pipeline))
        for person in range(person_count):
            for seed in range(2 if person < MAX_COHORT_SIZE else 1):
                clip = StoredClip(str(seed), 3, 3, simulate_features(person, seed))
                transaction.add_clip(f"p{person}", clip)
        adapt_gallery(transaction, pipeline)


def search_gallery(gallery, probe):
    """Return the top-ranked name. `Gallery` has no public method that skips the extraction."""
    return (
        gallery._identify_probe(gallery._prepare_search(1, 0.001), probe, 1, 0.001).ranking[0].name
    )


def measure_median_ms(function, arguments):
    return 1000 * np.median([measure_seconds(function, argument) for argument in arguments])


def print_timings(path, person_count):
    probes = [simulate_probe(person % person_count) for person in range(0, 140, 7)]
    first_ms = measure_median_ms(lambda probe: search_gallery(Gallery(path), probe), probes[:1])
    gallery = Gallery(path)
    search_ms = measure_median_ms(lambda probe: search_gallery(gallery, probe), probes)
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    clips = [SyntheticSpeaker(1).synthesize_clip(WORDS, seed) for seed in range(4)]
    verify_ms = measure_median_ms(lambda clip: gallery.verify("p99", clip), clips)
    enroll_ms = measure_median_ms(lambda clip: gallery.enroll("new", clip, force=True), clips)
    print(
        f"{person_count:6} people: open and first search {first_ms:.0f} ms, "
        f"search {search_ms:.0f} ms, in {peak_megabytes:.0f} MB; verify {verify_ms:.0f} ms and "
        f"enroll {enroll_ms:.0f} ms from frames; {path.stat().st_size / 1e6:.0f} MB on disk",
        flush=True,
    )


def print_shortlist_recall(path, person_count):
    gallery, end = Gallery(path), min(person_count, 100 + MATED_PROBE_COUNT)
    non_mated = range(person_count, person_count + NON_MATED_PROBE_COUNT)
    for title, people in ("Mated", range(100, end)), ("Non-mated", non_mated):
        probes = list(map(simulate_probe, people))
        shortlisted = np.array([search_gallery(gallery, probe) for probe in probes])
        with patch.object(loader, "SHORTLIST_SIZE", person_count):
            exhaustive = np.array([search_gallery(gallery, probe) for probe in probes])
        accuracy = np.mean(exhaustive == [f"p{person}" for person in people])
        print(
            f"{title} probes: the shortlist keeps the top candidate of an exhaustive search in "
            f"{np.sum(shortlisted == exhaustive)} of {len(people)}; its rank-1 is {accuracy:.1%}."
        )


def main():
    max_person_count = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
    with tempfile.TemporaryDirectory() as directory:
        for person_count in 100, max_person_count:
            path = Path(directory, f"{person_count}.db")
            for function in build_gallery, print_timings:  # separate processes, for peak memory
                with ProcessPoolExecutor(1, get_context("spawn")) as executor:
                    executor.submit(function, path, person_count).result()
        print_shortlist_recall(path, max_person_count)


if __name__ == "__main__":
    main()
