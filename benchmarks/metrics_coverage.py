"""Measures the coverage of the EER's 95 % interval, on synthetic scores.

Scores are unit normal. A speaker's target scores are higher by N(mean_separation, speaker_std).
"""

import time
from statistics import NormalDist

import numpy as np
from common import print_markdown

from talkprint.corpus import Scores
from talkprint.metrics import summarise

SPEAKER_COUNT, PROBES_PER_SPEAKER, RUN_COUNT = 22, 4, 300


def simulate_scores(rng, mean_separation, speaker_std):
    names = [f"p{index}" for index in range(SPEAKER_COUNT)]
    speakers = np.repeat(np.arange(SPEAKER_COUNT), PROBES_PER_SPEAKER)
    values = rng.normal(size=(len(speakers), SPEAKER_COUNT))
    separations = rng.normal(mean_separation, speaker_std, SPEAKER_COUNT)
    values[np.arange(len(speakers)), speakers] += separations[speakers]
    probes, probe_speakers = (
        [f"clip{i}" for i in range(len(speakers))],
        [names[i] for i in speakers],
    )
    return Scores.from_matrix(values, probes=probes, probe_speakers=probe_speakers, models=names)


def main():
    rng, rows, start = np.random.default_rng(0), [], time.process_time()
    for mean_separation, speaker_std in (3, 0), (3, 1.5), (5, 0), (5, 1.5):
        true_eer = NormalDist().cdf(-mean_separation / (1 + np.hypot(1, speaker_std)))
        samples = (simulate_scores(rng, mean_separation, speaker_std) for _ in range(RUN_COUNT))
        intervals = (summarise(sample).eer_interval for sample in samples)
        coverage = np.mean([low <= true_eer <= high for low, high in intervals])
        rows.append([f"{100 * true_eer:.1f} %", speaker_std, f"{100 * coverage:.0f} %"])
    probe_count = SPEAKER_COUNT * PROBES_PER_SPEAKER
    title = f"Synthetic scores, {probe_count} probes x {SPEAKER_COUNT} speakers, {RUN_COUNT} runs"
    print_markdown(title, ["True EER", "Between-speaker standard deviation", "Coverage"], rows)
    seconds = (time.process_time() - start) / RUN_COUNT / len(rows)
    print(f"\nEach summary took {1000 * seconds:.0f} ms.")


if __name__ == "__main__":
    main()
