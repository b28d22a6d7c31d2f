"""How often `verify` accepts a replay to which another voice adds a fresh prompt.

python benchmarks/attacks.py [built-in] [pretrained]
"""

from collections import Counter

import numpy as np
from common import TIMIT, print_markdown, select_sections, split_by_session
from paths import CACHE, DATA, MODELS

from talkprint import read_corpus
from talkprint.core.text import DIGITS, tokenize_text
from talkprint.degradations import CLEAN
from talkprint.evaluation.attacks import LOOPED_REPLAY, SPLICED_REPLAY, Attack
from talkprint.gallery.options import GalleryOptions, create_pipeline
from talkprint.training.feature_cache import FeatureCache

SPEAKER_COUNT, ENROLLMENT_CLIP_COUNT, READERS_PER_PROBE = 8, 4, 2


def select_readers():
    """Return the digit strings of `an4`, whose speakers the recognizer understands best."""
    entries = read_corpus(DATA / "an4")
    return [e for e in entries if len(words := e.text.split()) == 5 and set(words) <= set(DIGITS)]


def measure_system(name, models):
    enrollment, probes = split_by_session("deepfake-timit")
    speakers = sorted({entry.speaker for entry in enrollment})[::3][:SPEAKER_COUNT]
    pipeline = create_pipeline(GalleryOptions(models=models))
    cache = FeatureCache(CACHE, config=pipeline.system.extraction)
    readers, rng, counts = select_readers(), np.random.default_rng(0), Counter()
    for speaker in speakers:
        clips = [e.clip for e in enrollment if e.speaker == speaker][:ENROLLMENT_CLIP_COUNT]
        features = [pipeline.extract_enrollment(cache.get_features(c, CLEAN)) for c in clips]
        adapted, references = pipeline.enroll_people({speaker: features})
        for entry in (e for e in probes if e.speaker == speaker and e.session == "2"):
            trials = [("replay, no prompt", cache.get_features(entry.clip, CLEAN))]
            for reader in (readers[i] for i in rng.choice(len(readers), READERS_PER_PROBE)):
                for kind in SPLICED_REPLAY, LOOPED_REPLAY:
                    attack = Attack(kind, speaker, entry, tokenize_text(reader.text), CLEAN, reader)
                    trials.append((kind, attack.get_features(cache)))
            for kind, clip in trials:
                result = adapted.verify_probe(adapted.extract_probe(clip), references, speaker)
                counts[kind, "total"] += 1
                counts[kind, "accepted"] += result.accepted
                counts[kind, "prompt"] += result.checks["prompt"].outcome == "pass"
                counts[kind, "apcer"] += not any(c.has_objection for c in result.checks.values())
    rows = [
        [kind, *(counts[kind, column] for column in ("total", "prompt", "apcer", "accepted"))]
        for kind in dict.fromkeys(kind for kind, _ in counts)
    ]
    headers = ["Attack", "Clips", "Prompt passes", "All checks pass", "Accepted"]
    print_markdown(f"{TIMIT}, {name}, galleries of one.", headers, rows)


if __name__ == "__main__":
    for section in select_sections(["built-in", "pretrained"], __doc__):
        measure_system(section, MODELS if section == "pretrained" else None)
