"""The experts' features of the shared corpora, cached on disk, and each corpus's protocol."""

import hashlib
import sys
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import groupby

from common import parse_conditions
from paths import CACHE, DATA, MODELS

from talkprint import Entry, read_corpus
from talkprint.core.files import write_atomically
from talkprint.core.templates import EnrollmentFeatures
from talkprint.core.tensors import serialize_tensors
from talkprint.core.types import Modality
from talkprint.features import FEATURES_VERSION
from talkprint.gallery.options import GalleryOptions, create_pipeline
from talkprint.media import compute_digest
from talkprint.storage.encoding import decode_enrollment_features, encode_enrollment_features
from talkprint.training.feature_cache import FeatureCache
from talkprint.workers import Workers

WORKERS = Workers(fork=sys.platform == "linux")
PROTOCOL_CORPORA = "wild-video", "crema-d", "deepfake-timit", "wild-voices", "call-sides"
OTHER_CORPORA = "grid", "call-digits", "audiomnist", "fsdd", "an4", "voices"
MAX_OTHER_SPEAKERS = 40
# People of grid who are among the single clips too, model-labelled from their faces.
SAME_PERSON = {"bbaf2n": "s1", "pwij3p": "s2", "lwbsza": "s4", "lbax4n": "s5", "lrwp9a": "s23"}


@dataclass(frozen=True)
class LabeledClip:
    speaker: str
    features: EnrollmentFeatures
    """Without experts after a failure to acquire."""


@cache
def load_pipeline(system, background=None):
    return create_pipeline(GalleryOptions(system, background, MODELS))


def group_by_speaker(items):
    ordered = sorted(items, key=lambda item: item.speaker)
    return {name: list(group) for name, group in groupby(ordered, lambda item: item.speaker)}


def read_protocol(corpus):
    """Return the enrollment entries and the probes, those of non-mated subjects included."""
    directory = DATA / corpus
    if (directory / "enroll.csv").exists():
        paths = [directory / name for name in ("probe.csv", "strangers.csv")]
        probes = [entry for path in paths if path.exists() for entry in read_corpus(path)]
        return read_corpus(directory / "enroll.csv"), probes
    entries = read_corpus(directory)
    if corpus in ("deepfake-timit", "grid"):
        probes = [entry for entry in entries if entry.session != "1"]
        for path in sorted((DATA / "single-clips").glob("grid-*")) if corpus == "grid" else ():
            name = path.stem.split("-")[1]
            probes.append(Entry(clip=path, id=path.name, speaker=SAME_PERSON.get(name, name)))
        return [entry for entry in entries if entry.session == "1"], probes
    speakers = list(group_by_speaker(entries).values())
    if corpus == "audiomnist":
        speakers = speakers[2::3]  # held out of training
    enrollment, probes, count = [], [], 10 if corpus in ("audiomnist", "fsdd") else 3
    for clips in [clips for clips in speakers if len(clips) > count][-MAX_OTHER_SPEAKERS:]:
        step = len(clips) // 10 if count == 10 else 1  # one take of each digit
        enrollment += clips[::step][:count]
        probes += clips[1::step] if count == 10 else clips[count : 2 * count]
    return enrollment, probes


def extract_entries(pipeline, entries, condition="clean", *, enrolling=False):
    """Return a LabeledClip for each entry. Texts are not used."""
    directories = {}
    for name, (expert, state) in pipeline.experts.items():
        networks = pipeline.system.networks
        # An embedding expert's features do not depend on its state.
        parameters = b"" if name in networks.by_task else serialize_tensors({name: state})
        settings = FEATURES_VERSION, expert.model_name, networks.fingerprints, condition
        key = repr((*settings, enrolling and Modality.VIDEO in expert.modalities)).encode()
        if not expert.is_text_dependent:
            directories[name] = CACHE / "experts" / hashlib.sha256(key + parameters).hexdigest()
    extract = partial(_extract_clip, pipeline, directories, *parse_conditions(condition), enrolling)
    features = WORKERS.map(extract, [entry.clip for entry in entries], "Extracting")
    return [LabeledClip(str(e.speaker), f) for e, f in zip(entries, features, strict=True)]


def collect_people(clips):
    """Return the usable features by speaker."""
    groups = group_by_speaker(clip for clip in clips if clip.features.experts)
    return {name: [clip.features for clip in group] for name, group in groups.items()}


def select_modality(pipeline, clip, modality):
    """Return the clip as if its other stream had been removed."""
    experts = {
        name: features
        for name, features in clip.features.experts.items()
        if pipeline.system.experts[name].modalities == {modality}
    }
    return replace(clip, features=EnrollmentFeatures(experts))


def _extract_clip(pipeline, directories, condition, enrolling, clip):
    feature_cache = FeatureCache(CACHE, config=pipeline.system.extraction)
    get_features, digest = (
        cache(lambda: feature_cache.get_features(clip, condition)),
        compute_digest(clip),
    )
    experts = {}
    for name, directory in directories.items():
        if not (path := directory / digest).exists():
            (expert, state), result = pipeline.experts[name], {}
            if expert.accepts_features(features := get_features()):
                result[name] = expert.extract_features(state, features, enrolling=enrolling)
            write_atomically(path, encode_enrollment_features(EnrollmentFeatures(result)))
        experts |= decode_enrollment_features(path.read_bytes()).experts
    return EnrollmentFeatures(experts)
