"""Fits the calibration scalars of CAM++ and SFace, and tests them with each corpus left out.

Usage: python benchmarks/network_calibration.py [voice] [face]

No protocol's probe is fitted on. The printed ScoreModel goes into `talkprint/inference/specs.py`.
"""

import sys
from dataclasses import replace
from functools import partial

import numpy as np
from common import print_markdown
from expert_features import (
    collect_people,
    extract_entries,
    group_by_speaker,
    load_pipeline,
    read_protocol,
)
from paths import DATA

from talkprint import Clip, read_corpus
from talkprint.core.templates import EnrollmentFeatures
from talkprint.media import SAMPLE_RATE, read
from talkprint.recognition import RecognitionPipeline, ReferenceSet
from talkprint.recognition.config import DEFAULT_FALSE_MATCH_RATE
from talkprint.recognition.decision import compute_llr_threshold
from talkprint.scoring.calibration import compute_llr, fit_calibration
from talkprint.scoring.reliability import collect_labeled_scores

CLIPS_PER_SPEAKER, MAX_SPEAKERS, DIGITS_PER_CLIP = 5, 40, 6
CONDITIONS = {
    "voice": ["white@12", "narrowband@3400", "babble@3", "white@-3", "room+noise@10"],
    "face": ["size@48x36", "mask", "covered-eyes", "size@32x32", "size@64x64+dim"],
}
# The voice's two settings were chosen with the results on wild-voices and call-sides in view.
SETTINGS = {"voice": {"expectile": 0.9999, "max_exceedance": 0.0025}, "face": {}}
DEGRADED_SPEAKERS, DEGRADED_CLIPS = 16, 3


def select_entries(entries, clip_count=CLIPS_PER_SPEAKER, speaker_count=MAX_SPEAKERS):
    groups = [clips for clips in group_by_speaker(entries).values() if len(clips) > 1]
    return [
        entry
        for clips in groups[:speaker_count]
        for entry in clips[:: max(1, len(clips) // clip_count)][:clip_count]
    ]


def join_digits(speakers):
    """Return digit strings: a shared text is the hardest case for a voice."""
    rng, entries = np.random.default_rng(0), []
    for clips in speakers:
        order = rng.permutation(len(clips))[: CLIPS_PER_SPEAKER * DIGITS_PER_CLIP]
        for indices in order.reshape(CLIPS_PER_SPEAKER, -1):
            audio = np.concatenate(
                [block.samples for i in indices for block in read(clips[i].clip)]
            )
            entries.append(replace(clips[0], clip=Clip(audio=audio, sample_rate=SAMPLE_RATE)))
    return entries


def list_corpora(expert_name):
    corpora = {
        "crema-d": select_entries(read_corpus(DATA / "crema-d/train.csv"), 4),
        "deepfake-timit": read_protocol("deepfake-timit")[0],
        "wild-video": read_protocol("wild-video")[0],
    }
    if expert_name == "face":
        return corpora
    voices = read_corpus(DATA / "voices")
    audiomnist = [*group_by_speaker(read_corpus(DATA / "audiomnist")).values()]
    del audiomnist[2::3]  # held out of training
    return corpora | {
        "audiomnist": join_digits(audiomnist),
        "call-sides": read_protocol("call-sides")[0],
        "wild-voices": read_protocol("wild-voices")[0],
        "speechocean": select_entries(e for e in voices if "ocean" in e.speaker),
        "librispeech": select_entries((e for e in voices if "libri" in e.speaker), 3, 20),
    }


def run_trials(pipeline, enrolled, probes):
    """Probe with each speaker's k-th clip, against one of their other clips and against all."""
    people, trials = collect_people(enrolled), []
    for index in range(CLIPS_PER_SPEAKER):
        others = {name: clips[index + 1 :] + clips[:index] for name, clips in people.items()}
        for count in (1, None) if max(map(len, others.values())) > 1 else (1,):
            subset = {name: clips[:count] for name, clips in others.items() if clips}
            references = pipeline.create_references(subset, omit_outliers=False)
            reference_set = ReferenceSet.from_references(references)
            for name, clips in group_by_speaker(probes).items():
                if index < len(clips):
                    probe = EnrollmentFeatures(clips[index].features.experts)
                    trials += pipeline.create_trials(probe, reference_set, name)
    return trials


def collect_scores(expert_name):
    """Return the LabeledScores of each corpus, and of all with degraded clips."""
    full = load_pipeline("pretrained")
    system = replace(full.system, experts={expert_name: full.system.experts[expert_name]})
    pipeline, conditions, corpora = (
        RecognitionPipeline(system, full.background),
        CONDITIONS[expert_name],
        {},
    )
    degraded_trials = []
    for index, (name, entries) in enumerate(list_corpora(expert_name).items()):
        clean = extract_entries(pipeline, entries, enrolling=True)
        (corpora[name],) = collect_labeled_scores(run_trials(pipeline, clean, clean), expert_name)
        subset = select_entries(entries, DEGRADED_CLIPS, DEGRADED_SPEAKERS)
        enrolled = extract_entries(pipeline, subset, enrolling=True)
        for offset in range(2 if expert_name == "voice" else 3):
            condition = conditions[(2 * index + offset) % len(conditions)]
            degraded = extract_entries(pipeline, subset, condition, enrolling=True)
            for references in enrolled, degraded:
                degraded_trials += run_trials(pipeline, references, degraded)
    (corpora["all, degraded"],) = collect_labeled_scores(degraded_trials, expert_name)
    return pipeline, corpora


def format_rates(calibration, corpus, threshold):
    z = calibration.normalize_scores(corpus.scores, corpus.quality)
    is_accepted = compute_llr(z, calibration.predict_d_prime(corpus.quality), 0.01) >= threshold
    rates = (100 * is_accepted[corpus.targets == label].mean() for label in (False, True))
    return "{:.2f} % / {:.0f} %".format(*rates)


def print_calibration(expert_name):
    pipeline, corpora = collect_scores(expert_name)
    fit = partial(fit_calibration, **SETTINGS[expert_name])
    calibration = fit([*corpora.values()])
    names = *pipeline.system.experts[expert_name].measure_names, "intercept"
    mean, d_prime = (
        dict(zip(names, values.round(digits).tolist(), strict=True))
        for values, digits in ((calibration.impostor_mean, 3), (calibration.d_prime, 2))
    )
    std = round(calibration.impostor_std, 3)
    print(f"ScoreModel(impostor_mean={mean}, impostor_std={std}, d_prime={d_prime})")
    threshold, rows = compute_llr_threshold(DEFAULT_FALSE_MATCH_RATE, pipeline.system.decision), []
    for name, corpus in corpora.items():
        held_out = fit([other for other in corpora.values() if other is not corpus])
        rates = (format_rates(model, corpus, threshold) for model in (calibration, held_out))
        rows.append([name, (~corpus.targets).sum(), *rates])
    headers = "Corpus", "Impostor trials", "Fitted on all", "Fitted on the others"
    print_markdown(f"The {expert_name} alone: false / true match rate", headers, rows)


if __name__ == "__main__":
    for name in sys.argv[1:] or CONDITIONS:
        print_calibration(name)
