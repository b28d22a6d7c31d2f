"""The pretrained system beside the peer stack, with an unknown network, and adapted to a site.

Usage: python benchmarks/pretrained.py [peer] [unknown] [site]
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from common import TIMIT, parse_conditions, print_markdown, select_sections
from expert_features import WORKERS, group_by_speaker, load_pipeline, read_protocol
from paths import CACHE, DATA
from peer import NETWORKS, embed_events
from recognition import Benchmark, format_rate

from talkprint import read_corpus
from talkprint.core.types import Modality
from talkprint.inference.networks import Networks
from talkprint.media import compute_digest, read
from talkprint.models.projections import l2_normalize
from talkprint.recognition import RecognitionPipeline
from talkprint.recognition.systems import load_background
from talkprint.training.background import train_background
from talkprint.training.feature_cache import FeatureCache
from talkprint.training.network_calibration import create_pretrained_pipeline
from talkprint.training.utterances import prepare_corpus

PEER_CONDITIONS = "size@48x36+babble@0", "mouth-crop+babble@0"
SITE_CLIPS_PER_SPEAKER = 6
VOICE_HEADERS = "Calibration", "Matched by `identify`", "True matches", "False matches"


@cache
def embed_for_peer(clip, modality, condition):
    """Embed one stream with the same noise that talkprint's feature cache draws for this clip."""
    rng = np.random.default_rng([0, int(compute_digest(clip)[:16], 16)])
    events = read(clip, audio=modality is Modality.AUDIO, video=modality is Modality.VIDEO)
    return embed_events(condition.select_modality(modality)(events, rng))[modality]


def count_peer_errors(label):
    """Sum the voice's and the face's cosines, each standardized across the gallery."""
    (enrollment, probes), total = read_protocol("deepfake-timit"), 0
    people, (clean, condition) = group_by_speaker(enrollment), parse_conditions("clean", label)
    for modality in Modality:
        means = [
            np.mean([embed_for_peer(entry.clip, modality, clean) for entry in entries], axis=0)
            for entries in people.values()
        ]
        models = l2_normalize(np.array(means))
        embeddings = (embed_for_peer(probe.clip, modality, condition) for probe in probes)
        scores = np.array([np.zeros(len(models)) if e is None else models @ e for e in embeddings])
        total += (scores - scores.mean(1, keepdims=True)) / (scores.std(1, keepdims=True) + 1e-9)
    return (np.array([*people])[total.argmax(axis=1)] != [p.speaker for p in probes]).sum()


def print_peer():
    benchmark, rows = Benchmark(load_pipeline("pretrained")), []
    for label in PEER_CONDITIONS:
        probes = benchmark.load_probes("deepfake-timit", label)
        _, is_first = benchmark.identify_probes("deepfake-timit", probes)
        rows.append([label, count_peer_errors(label), (~is_first).sum()])
    print_markdown(f"{TIMIT}: rank-1 errors of 88", ["Probes", "Peer stack", "talkprint"], rows)


def measure_voice(pipeline, corpus):
    """Return the cells of VOICE_HEADERS, the last two for galleries of one."""
    benchmark = Benchmark(pipeline)
    references = benchmark.load_references(corpus)
    probes = benchmark.load_probes(corpus, modality=Modality.AUDIO)
    mated = [probe for probe in probes if probe.speaker in references]
    outcomes, is_first = benchmark.identify_probes(corpus, mated)
    matched = format_rate((outcomes == "match") & is_first, [probe.speaker for probe in mated])
    return matched, *benchmark.measure_single_galleries(references, probes)


@dataclass(frozen=True)
class WeakenedEmbedder:
    """CAM++ cut to 64 outputs with a final ReLU, which gives its embeddings a large common mean."""

    fingerprint: str = "weakened CAM++"

    def embed_audio(self, samples):
        return 300 * NETWORKS.speaker_embedder.embed_audio(samples)[:64].clip(0)


def print_unknown():
    networks = Networks(speaker_embedder=WeakenedEmbedder())
    pipeline = create_pretrained_pipeline(networks, load_background(), WORKERS)
    system = replace(pipeline.system, experts={"voice": pipeline.system.experts["voice"]})
    pipeline = RecognitionPipeline(system, pipeline.background)
    rows = [[name, *measure_voice(pipeline, name)] for name in ("wild-voices", "call-sides")]
    print_markdown("An unknown, weakened voice network", ["Corpus", *VOICE_HEADERS[1:]], rows)


def print_site():
    """Do what `talkprint train --system pretrained` does, for the voice."""
    shipped = load_pipeline("pretrained")
    system = replace(shipped.system, experts={"voice": shipped.system.experts["voice"]})
    entries = [
        entry
        for clips in group_by_speaker(read_corpus(DATA / "crema-d/train.csv")).values()
        for entry in clips[:: len(clips) // SITE_CLIPS_PER_SPEAKER][:SITE_CLIPS_PER_SPEAKER]
    ]
    corpus, _ = prepare_corpus(entries, [], FeatureCache(CACHE, config=system.extraction), WORKERS)
    background = train_background([corpus], [system], WORKERS, shipped.background)
    pipelines = {"Shipped": shipped, "Adapted": RecognitionPipeline(shipped.system, background)}
    rows = [[name, *measure_voice(pipeline, "crema-d")] for name, pipeline in pipelines.items()]
    print_markdown("crema-d, the voice alone", VOICE_HEADERS, rows)


if __name__ == "__main__":
    sections = {"peer": print_peer, "unknown": print_unknown, "site": print_site}
    for name in select_sections(sections, __doc__):
        sections[name]()
