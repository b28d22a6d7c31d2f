"""What `verify` accepts, without a prompt, of genuine probes and of simulated attacks.

python benchmarks/liveness.py [crema-d] [wild-video] [deepfake-timit] [--built-in] [--row NAME]...
"""

import argparse
import csv
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
from common import TIMIT, parse_conditions, print_markdown, split_by_session
from paths import DATA, MODELS

from talkprint import Clip, ClipError, Gallery, read_corpus
from talkprint.degradations import StillImage
from talkprint.features import extract_features
from talkprint.features.tracking import follow_mouths
from talkprint.media import SAMPLE_RATE, read
from talkprint.pad import extract_pad_features

ATTACKER_MANIFESTS = {
    "crema-d": "crema-d/train.csv",
    "wild-video": "wild-video/strangers.csv",
    "deepfake-timit": "wild-video/strangers.csv",
}
CORPORA = tuple(ATTACKER_MANIFESTS)
MAX_RENDERED_ATTACKS = 32  # of each kind, spread over the probes
MAX_DUBS_PER_PROBE = 3
FRAME_RATE, MAX_ATTACK_FRAMES = 25, 100
HOLE_RADII = {"small": (22, 14), "large": (30, 26)}  # in pixels of the 64 x 64 mouth patch


def load_protocol(corpus):
    if corpus == "deepfake-timit":
        return split_by_session(corpus)
    return read_corpus(DATA / corpus / "enroll.csv"), read_corpus(DATA / corpus / "probe.csv")


@cache
def read_sexes():
    with (DATA / "crema-d" / "demographics.csv").open() as file:
        return {row["speaker"]: row["sex"] for row in csv.DictReader(file)}


@cache
def get_condition(text):
    return parse_conditions(text)[0]


def read_samples(clip):
    """Return the first seconds of audio as (frames, samples per frame)."""
    samples = np.concatenate([block.samples for block in read(clip, video=False)])
    frame_count = min(len(samples) * FRAME_RATE // SAMPLE_RATE, MAX_ATTACK_FRAMES)
    return np.resize(samples, (frame_count, SAMPLE_RATE // FRAME_RATE))


def read_photograph(clip):
    return next(frame for frame in read(clip, audio=False) if frame.time > 0.5).rgb()


def build_clip(frames, samples):
    audio = samples.ravel()
    return Clip(
        audio=audio, sample_rate=SAMPLE_RATE, frames=np.array(frames), frame_rate=FRAME_RATE
    )


def render_stretched_photograph(clip, depth):
    """The photograph's height follows the loudness of the person's own voice."""
    samples, photo = read_samples(clip), read_photograph(clip)
    loudness = samples.std(axis=1)
    heights = 1 + 2 * depth * (np.sqrt(loudness / loudness.max()) - 0.5)
    warps = (np.array([[1, 0, 0], [0, h, (1 - h) * 0.6 * len(photo)]]) for h in heights)
    return build_clip([cv2.warpAffine(photo, warp, photo.shape[1::-1]) for warp in warps], samples)


def render_photograph_with_hole(victim_clip, attacker_clip, radii):
    """Paste the attacker's mouth through an ellipse. Return None if either is not tracked."""
    photo, samples = read_photograph(victim_clip), read_samples(attacker_clip)
    still = Clip(frames=np.array([photo] * FRAME_RATE), frame_rate=FRAME_RATE)
    victim, attacker = (
        max(follow_mouths(read(clip, audio=False)), key=lambda t: len(t.times), default=None)
        for clip in (still, attacker_clip)
    )
    if not (victim and attacker):
        return None
    paste = partial(cv2.warpAffine, M=victim.patch_to_frame[0], dsize=photo.shape[1::-1])
    mask = paste(cv2.ellipse(np.zeros((64, 64), np.float32), (32, 32), radii, 0, 0, 360, 1, -1))
    indices = np.searchsorted(attacker.times, np.arange(len(samples)) / FRAME_RATE - 0.02)
    patches = attacker.patches.take(indices, axis=0, mode="clip")
    return build_clip([cv2.blendLinear(paste(p), photo, mask, 1 - mask) for p in patches], samples)


def replace_audio(features, audio):
    streams, quality = features.streams | audio.streams, features.quality.merge(audio.quality)
    return replace(
        features, streams=streams, quality=quality, failures=features.failures | audio.failures
    )


class TrialGenerator:
    """Each method yields (claimed name, ClipFeatures)."""

    def __init__(self, corpus, probes, config):
        self.corpus, self.probes = corpus, probes
        self.extract = partial(extract_features, config=config)
        self.get_features = cache(self.extract)
        self.get_audio = cache(self.extract_audio)
        self.attacked = probes[:: -(-len(probes) // MAX_RENDERED_ATTACKS)]

    def extract_audio(self, clip, condition):
        degrade = get_condition(condition)
        rng = np.random.default_rng(list(Path(clip).read_bytes()[-16:]))
        return self.extract(clip, partial(degrade, rng=rng), video=False)

    def generate_genuine(self, condition="clean"):
        for entry in self.probes:
            audio = self.get_audio(entry.clip, condition)
            yield entry.speaker, replace_audio(self.get_features(entry.clip), audio)

    def generate_dubs(self, condition="clean"):
        """The audio of the same person's other probes. In crema-d, 5 of 11 say the same words."""
        rng = np.random.default_rng(0)
        for entry in self.probes:
            others = [e for e in self.probes if e.speaker == entry.speaker and e is not entry]
            for index in rng.permutation(len(others))[:MAX_DUBS_PER_PROBE]:
                audio = self.get_audio(others[index].clip, condition)
                yield entry.speaker, replace_audio(self.get_features(entry.clip), audio)

    def generate_waved(self):
        rng = np.random.default_rng(0)
        for entry in self.attacked:
            still = StillImage(rng.choice([0, 0.3, 1, 2]), rng.choice([0, 4, 12]))
            yield entry.speaker, self.extract(entry.clip, partial(still, rng=rng))

    def generate_stretched(self):
        for index, entry in enumerate(self.attacked):
            clip = render_stretched_photograph(entry.clip, (0.1, 0.2, 0.3)[index % 3])
            yield entry.speaker, self.extract(clip)

    def generate_holes(self, size):
        """The attacker is not enrolled, and in crema-d is of the same sex and the same studio."""
        rng, sexes = np.random.default_rng(0), read_sexes()
        attackers = read_corpus(DATA / ATTACKER_MANIFESTS[self.corpus])
        for entry in self.attacked:
            sex = sexes.get(entry.speaker)
            attacker = rng.choice([e for e in attackers if not sex or sexes[e.speaker] == sex])
            if clip := render_photograph_with_hole(entry.clip, attacker.clip, HOLE_RADII[size]):
                yield entry.speaker, self.extract(clip)


ROWS = {
    "genuine": TrialGenerator.generate_genuine,
    "genuine-babble@10": lambda trials: trials.generate_genuine("babble@10"),
    "genuine-white@0": lambda trials: trials.generate_genuine("white@0"),
    "dub": TrialGenerator.generate_dubs,
    "dub-white@0": lambda trials: trials.generate_dubs("white@0"),
    "waved-photograph": TrialGenerator.generate_waved,
    "stretched-photograph": TrialGenerator.generate_stretched,
    "small-hole": lambda trials: trials.generate_holes("small"),
    "large-hole": lambda trials: trials.generate_holes("large"),
}


def measure_row(gallery, trials):
    """Return the trial count, then the shares that pass each check and that are accepted."""
    config, counts, by_person = gallery.system.pad, Counter(), defaultdict(list)
    for name, features in trials:
        pad = extract_pad_features(features)
        moves = (pad.deformation or 0) >= config.movement.pass_threshold
        matches = bool(pad.synchrony and pad.synchrony.llr >= config.synchrony.pass_llr)
        # Both are necessary for an accept, so the other trials need no identity score.
        try:
            accepted = moves and matches and gallery.verify(name, features).accepted
        except ClipError:
            accepted = False
        counts.update(trials=1, movement=moves, synchrony=matches, accepted=accepted)
        by_person[name].append(accepted)
    shares = (counts[key] / counts["trials"] for key in ("movement", "synchrony", "accepted"))
    person_mean = np.mean([np.mean(results) for results in by_person.values()])
    return counts["trials"], *(f"{100 * share:.1f} %" for share in (*shares, person_mean))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="*", choices=CORPORA)
    parser.add_argument("--built-in", action="store_true", help="use no pretrained networks")
    parser.add_argument("--row", action="append", choices=ROWS)
    arguments = parser.parse_args()
    options = {"system": "default"} if arguments.built_in else {"models": MODELS}
    for corpus in arguments.corpora or CORPORA:
        enrollment, probes = load_protocol(corpus)
        with (
            tempfile.TemporaryDirectory() as directory,
            Gallery(Path(directory, "gallery.db"), **options) as gallery,
        ):
            gallery.enroll_all(enrollment)
            trials = TrialGenerator(corpus, probes, gallery.system.extraction)
            print_markdown(
                f"{TIMIT if corpus == 'deepfake-timit' else corpus}, {gallery.system.name}",
                ["Clip", "Trials", "Pass movement", "Pass synchrony", "Accepted", "Mean by person"],
                ([row, *measure_row(gallery, ROWS[row](trials))] for row in arguments.row or ROWS),
            )


if __name__ == "__main__":
    main()
