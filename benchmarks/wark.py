"""Wark's comparison of static (GMM) and dynamic (HMM) models.

Usage: python benchmarks/wark.py [an4] [fsdd] [avletters] [grid] [deepfake-timit]
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from common import TIMIT, select_sections
from papers import (
    compare_clip,
    extract_enrollments,
    format_eer,
    format_errors,
    group_by_speaker,
    load_features,
    load_session_split,
    print_table,
    stack_expert_scores,
    stack_fused_scores,
)
from paths import DATA

from talkprint import read_corpus
from talkprint.baselines import wu
from talkprint.baselines.wark import WarkCohortExpert, WarkExpert
from talkprint.core.background import BackgroundModel
from talkprint.core.text import DIGITS, tokenize_text
from talkprint.evaluation import Protocol
from talkprint.experts.base import BackgroundSpeaker
from talkprint.features import ClipFeatures, Stream
from talkprint.features.precomputed import convert_feature_arrays
from talkprint.recognition import RecognitionPipeline, ReferenceSet
from talkprint.recognition.systems import BUILT_IN_SYSTEMS, load_background

SYSTEMS = {kind: BUILT_IN_SYSTEMS[f"wark-{kind}"] for kind in ("static", "dynamic")}
VOICE_EXPERTS = {f"voice, {kind}": system.experts["voice"] for kind, system in SYSTEMS.items()}
CONDITIONS = "clean", "white@20", "white@10", "white@0"
CELL_DESCRIPTION = "identification errors of {} / EER %, with 95 % intervals"


def create_single_expert_pipeline(expert, state):
    system = replace(SYSTEMS["static"], experts={"expert": expert})
    return RecognitionPipeline(system, BackgroundModel({expert.model_name: state}))


def train_single_expert_pipeline(expert, clips_by_speaker):
    speakers = [BackgroundSpeaker(clips, []) for clips in clips_by_speaker.values()]
    return create_single_expert_pipeline(expert, expert.train_background(speakers))


def format_cell(scores, speakers, names):
    return f"{format_errors(scores, speakers, names)} / {format_eer(scores, speakers, names)}"


def evaluate_folds(pipeline, folds):
    """Return a cell for each condition, pooled over `folds`.

    A fold is (enrollment clips by speaker, [probes by speaker for each condition]).
    """
    comparisons, speakers = defaultdict(list), defaultdict(list)
    for enrollment, conditions in folds:
        people = extract_enrollments(pipeline, enrollment)
        adapted = pipeline.fit_adaptation(people, adapt_fusion=False)
        references = ReferenceSet.from_references(adapted.create_references(people))
        for column, probes in enumerate(conditions):
            for name, clips in probes.items():
                comparisons[column] += [compare_clip(adapted, references, clip) for clip in clips]
                speakers[column] += [name] * len(clips)
    names = references.names
    return [
        format_cell(stack_expert_scores(results, "expert", names), speakers[column], names)
        for column, results in comparisons.items()
    ]


def evaluate_an4():
    """Half of the speakers train the background. The others hold out one digit string a fold."""
    speakers = list(group_by_speaker(read_corpus(DATA / "an4")).items())
    background = {name: [*map(load_features, entries)] for name, entries in speakers[::2]}
    clients = {
        name: strings
        for name, entries in speakers[1::2]
        if len(strings := [e for e in entries if set(tokenize_text(e.text)) <= set(DIGITS)]) > 1
    }
    folds = [
        (
            {n: [load_features(e) for e in s if e is not s[fold]] for n, s in clients.items()},
            [{n: [load_features(s[fold], c)] for n, s in clients.items()} for c in CONDITIONS],
        )
        for fold in range(2)
    ]
    rows = {
        label: evaluate_folds(train_single_expert_pipeline(expert, background), folds)
        for label, expert in VOICE_EXPERTS.items()
    }
    title = f"an4, {len(clients)} speakers enrolled on their other digit strings"
    print_table(f"{title}: {CELL_DESCRIPTION.format(2 * len(clients))}", CONDITIONS, rows)


def concatenate_clips(clips):
    starts = np.cumsum([0, *(clip.duration for clip in clips)])
    streams = {
        name: Stream.concatenate(
            [
                Stream(clip.streams[name].times + start, clip.streams[name].values)
                for clip, start in zip(clips, starts, strict=False)
            ]
        )
        for name in clips[0].streams
    }
    words = tuple(word for clip in clips for word in clip.words)
    return ClipFeatures("digit string", starts[-1], streams, words=words)


def evaluate_fsdd():
    """Enroll on three repetitions of each digit, and probe with strings of three other ones."""
    speakers, background = group_by_speaker(read_corpus(DATA / "fsdd")), load_background()

    def build_digit_strings(entries, indices, condition):
        clips = [load_features(entries[index], condition) for index in indices]
        groups = ([c for c in clips[i : i + 3] if c.streams] for i in range(0, len(clips), 3))
        return [concatenate_clips(group) if group else clips[0] for group in groups]

    rng, indices = np.random.default_rng(0), np.arange(100).reshape(10, 10)  # digit, repetition
    enrolled, probed = (rng.permutation(part.ravel()) for part in (indices[:, :3], indices[:, 4:]))
    enrollment = {name: build_digit_strings(e, enrolled, "clean") for name, e in speakers.items()}
    probes = [
        {name: build_digit_strings(e, probed, condition) for name, e in speakers.items()}
        for condition in CONDITIONS
    ]
    rows = {}
    for label, expert in VOICE_EXPERTS.items():
        pipeline = create_single_expert_pipeline(expert, background.experts[expert.model_name])
        rows[label] = evaluate_folds(pipeline, [(enrollment, probes)])
    description = CELL_DESCRIPTION.format(len(speakers) * len(probed) // 3)
    print_table(f"fsdd, {len(speakers)} speakers: {description}", CONDITIONS, rows)


def load_letter(entry, *, subtract_mean):
    arrays = entry.clip.load()
    if subtract_mean:
        arrays["mouth"] = arrays["mouth"] - arrays["mouth"].mean(axis=0)
    return replace(convert_feature_arrays(entry.id, arrays), words=tokenize_text(entry.text))


def evaluate_avletters():
    """Two repetitions of each letter train and enroll, and the third is the probe."""
    speakers, rows = group_by_speaker(read_corpus(DATA / "avletters")), defaultdict(list)
    video_experts = {f"Wark's lips, {kind}": s.experts["lips"] for kind, s in SYSTEMS.items()} | {
        "Wu's lips, static": replace(
            wu.EXPERTS["lips"], config=SYSTEMS["static"].experts["lips"].config
        ),
        "Wu's lips, dynamic": wu.EXPERTS["lips"],
        "AVCM": wu.EXPERTS["avcm"],
    }
    for subtract_mean in False, True:
        enrollment, probes = defaultdict(list), defaultdict(list)
        for name, entries in speakers.items():
            for entry in entries:
                subset = probes if entry.session == "3" else enrollment
                subset[name].append(load_letter(entry, subtract_mean=subtract_mean))
        experts = video_experts if subtract_mean else VOICE_EXPERTS | video_experts
        for label, expert in experts.items():
            if isinstance(expert, WarkCohortExpert):  # ten speakers are too few for cohorts
                expert = WarkExpert(expert.model_name, expert.streams, expert.config)
            pipeline = train_single_expert_pipeline(expert, enrollment)
            rows[label] += evaluate_folds(pipeline, [(enrollment, [probes])])
    rows |= {label: [*rows[label], ""] for label in VOICE_EXPERTS}
    description = CELL_DESCRIPTION.format(sum(map(len, probes.values())))
    columns = "as recorded", "mean image removed"
    print_table(f"avletters, {len(speakers)} speakers: {description}", columns, rows)


def evaluate_systems(enrollment, probes, format_scores):
    """Return the rows of both systems, with the shipped background model."""
    rows, speakers, galleries = defaultdict(list), [entry.speaker for entry in probes], {}
    for kind, system in SYSTEMS.items():
        pipeline = RecognitionPipeline(system, load_background())
        galleries[kind] = pipeline.enroll_people(extract_enrollments(pipeline, enrollment))
    for condition in CONDITIONS:
        clips = [load_features(entry, condition) for entry in probes]
        for kind, (pipeline, references) in galleries.items():
            comparisons = [compare_clip(pipeline, references, clip) for clip in clips]
            names, fusion = references.names, pipeline.system.fusion
            parts = {
                name: stack_expert_scores(comparisons, name, names) for name in pipeline.experts
            }
            parts["fused"] = stack_fused_scores(comparisons, fusion, pipeline.fusion_state, names)
            for part, scores in parts.items():
                rows[f"{part}, {kind}"].append(format_scores(scores, speakers, names))
    return dict(sorted(rows.items(), reverse=True))


def evaluate_grid():
    enrollment, probes = load_session_split("grid")
    title = f"grid, {len(enrollment)} speakers, prompted, probes of one speaker"
    rows = evaluate_systems(enrollment, probes, format_cell)
    print_table(f"{title}: {CELL_DESCRIPTION.format(len(probes))}", CONDITIONS, rows)


def evaluate_deepfake_timit():
    """Wark's protocol: the impostors are speakers who are never enrolled."""
    enrollment, probes = load_session_split("deepfake-timit")
    (split,) = Protocol("impostors").create_splits(read_corpus(DATA / "deepfake-timit"))
    clients = {name: enrollment[name] for name in split.enrollment}
    is_mated = np.array([entry.speaker in clients for entry in probes])

    def format_scores(scores, speakers, names):
        errors = format_errors(scores[is_mated], np.array(speakers)[is_mated], names)
        return f"{errors} / {format_eer(scores, speakers, names, non_mated_only=True)}"

    title = f"{TIMIT}, {len(clients)} clients and {len(enrollment) - len(clients)} impostors"
    rows = evaluate_systems(clients, probes, format_scores)
    print_table(f"{title}: {CELL_DESCRIPTION.format(is_mated.sum())}", CONDITIONS, rows)


SECTIONS = {
    "an4": evaluate_an4,
    "fsdd": evaluate_fsdd,
    "avletters": evaluate_avletters,
    "grid": evaluate_grid,
    "deepfake-timit": evaluate_deepfake_timit,
}

if __name__ == "__main__":
    for section in select_sections(SECTIONS, __doc__):
        SECTIONS[section]()
