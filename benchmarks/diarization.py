"""The figures of docs/results/diarization.md.

    python benchmarks/diarization.py SECTION... [--builtin] [--senko PYTHON]

DER is pyannote.metrics', with a collar of 0.25 s each side, overlap scored, and the number of
speakers not given. Speeds are in CPU time, on one thread.
"""

import argparse
import json
import resource
import subprocess
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product

import numpy as np
from common import print_markdown
from diarization_data import (
    DIRECTORY,
    add_babble,
    build_long_recording,
    build_moving_conversation,
    group_clips,
    list_recordings,
    read_reference,
    read_samples,
    write_recording,
)
from paths import DATA, MODELS
from threadpoolctl import threadpool_limits

from talkprint import read_corpus
from talkprint.diarization import DiarizationPipeline, SpeakerLinker
from talkprint.diarization.analysis import analyze_events
from talkprint.features.speakers.multiple import MultipleSpeakerDetector
from talkprint.gallery.options import GalleryOptions, create_pipeline
from talkprint.media import SAMPLE_RATE, Sound, get_duration, read
from talkprint.metrics.diarization import score_diarization

CORPORA = "conversations", "calls", "ami"
SUSPECT_LABELS = {("cutaways-1", "id00026"), ("cuts-1", "id00026")}
"""Speech from the video v48657, whose voice and face are unlike id00026's in ten other videos."""
DER_HEADERS = "DER %", "Missed, false alarm, confusion"

SENKO_SCRIPT = """
import json, sys, time, senko, torch
diarizer = senko.Diarizer(device="cpu", quiet=True, warmup=False)
diarizer.logical_cores = 1
torch.set_num_threads(1)
diarizer.diarize(sys.argv[1])
for path in sys.argv[1:]:
    start = time.process_time()
    diarizer.diarize(path)
    print(json.dumps(time.process_time() - start))
"""


@dataclass
class MemoizedModel:
    """Runs an audio network once per input, for the sections that repeat one and time nothing."""

    model: object
    results: dict = field(default_factory=dict)

    def __getattr__(self, name):
        attribute = getattr(self.model, name)

        def run_once(samples):
            if (key := hash(samples.tobytes())) not in self.results:
                self.results[key] = attribute(samples)
            return self.results[key]

        return run_once if callable(attribute) else attribute


@cache
def memoize_networks(pipeline):
    system, networks = pipeline.recognition.system, pipeline.recognition.system.networks
    names = (name for name in ("segmenter", "speaker_embedder") if getattr(networks, name))
    networks = replace(networks, **{name: MemoizedModel(getattr(networks, name)) for name in names})
    return DiarizationPipeline(
        replace(pipeline.recognition, system=replace(system, networks=networks))
    )


def compute_der(results):
    """Return the DER and its three parts as text, from (recording, turns) pairs."""
    hypotheses = {path: [(t.start, t.end, t.speaker) for t in turns] for path, turns in results}
    references = {path: read_reference(path) for path in hypotheses}
    total = score_diarization(references, hypotheses, collar=0.5).total
    seconds = total.missed_seconds, total.false_alarm_seconds, total.confusion_seconds
    parts = [100 * part / total.speech_seconds for part in seconds]
    return f"{sum(parts):.1f}", ", ".join(f"{part:.1f}" for part in parts)


def analyze_recording(pipeline, path, *, video=True, babble_seed=None):
    events = read(path, video=video)
    if babble_seed is not None:
        events = add_babble(events, babble_seed)
    return analyze_events(events, path.name, pipeline.recognition.system.networks, pipeline.config)


def measure_accuracy(pipeline, _):
    rows = []
    for corpus in CORPORA:
        paths, start = list_recordings(corpus), time.process_time()
        results = [pipeline.diarize_recording(path, video=False) for path in paths]
        speed = sum(result.duration for result in results) / (time.process_time() - start)
        der = compute_der(zip(paths, (result.turns for result in results), strict=True))
        rows.append([corpus, *der, f"{speed:.0f}"])
    print_markdown("Audio only", ["Corpus", *DER_HEADERS, "Audio s per CPU s"], rows)


def measure_video(pipeline, _):
    pipeline = memoize_networks(pipeline)
    layouts = ("tiles", 1), ("cutaways", 2), ("tiles", 3), ("cutaways", 4)
    corpora = {
        "conversations": list_recordings("conversations"),
        "moving listeners (synthetic)": [build_moving_conversation(*each) for each in layouts],
    }

    def compute_row(corpus, has_babble):
        row = [corpus, "babble at 0 dB" if has_babble else "clean"]
        for video in False, True:
            analyses = (
                analyze_recording(
                    pipeline, path, video=video, babble_seed=i if has_babble else None
                )
                for i, path in enumerate(corpora[corpus])
            )
            turns = (analysis.diarization.turns for analysis in analyses)
            row.append(compute_der(zip(corpora[corpus], turns, strict=True))[0])
        return row

    rows = (compute_row(*each) for each in product(corpora, (False, True)))
    print_markdown("DER %", ["Corpus", "Audio", "Audio only", "With video"], rows)


def rasterize_turns(turns, frame_count):
    """Return each label's activity (frame_count,), at 100 frames a second."""
    activity = {}
    for start, end, label in turns:
        row = activity.setdefault(label, np.zeros(frame_count, bool))
        row[round(100 * start) : round(100 * end)] = True
    return activity


def score_names(paths, results, enrolled):
    """Return the % of enrolled people's speech that is named rightly, with and without
    `SUSPECT_LABELS`, and the % of all speech that is named wrongly."""
    totals = Counter()
    for path, result in zip(paths, results, strict=True):
        reference, frame_count = read_reference(path), round(100 * result.duration)
        collars = ((max(t - 0.25, 0), t + 0.25, "") for turn in reference for t in turn[:2])
        is_scored = ~rasterize_turns(collars, frame_count)[""]
        named = ((turn.start, turn.end, turn.name) for turn in result.turns if turn.name)
        actual, expected = (rasterize_turns(turns, frame_count) for turns in (named, reference))
        for name in actual.keys() | expected.keys():
            is_named, is_speaking = (
                each.get(name, False) & is_scored for each in (actual, expected)
            )
            totals["all"] += is_speaking.sum()
            totals["enrolled"] += is_speaking.sum() * (name in enrolled)
            totals["right"] += (is_named & is_speaking).sum()
            if (path.stem, name) not in SUSPECT_LABELS:
                totals["trusted"] += is_speaking.sum() * (name in enrolled)
                totals["trusted_right"] += (is_named & is_speaking).sum()
            totals["wrong"] += (is_named & ~is_speaking).sum()
    ratios = ("right", "enrolled"), ("trusted_right", "trusted"), ("wrong", "all")
    return [f"{100 * totals[part] / totals[whole]:.2f}" for part, whole in ratios]


def find_main_speaker(path, result, label):
    reference = read_reference(path)
    seconds = Counter()
    for turn, (start, end, name) in product(result.turns, reference):
        seconds[name] += (turn.speaker == label) * max(
            min(end, turn.end) - max(start, turn.start), 0
        )
    return seconds.most_common(1)[0][0]


def measure_names(pipeline, _):
    pipeline, people = memoize_networks(pipeline), {}
    for entry in read_corpus(DATA / "wild-video" / "enroll.csv"):
        people.setdefault(entry.speaker, []).append(
            pipeline.recognition.extract_enrollment(entry.clip)
        )
    recognition, references = pipeline.recognition.enroll_people(people)
    named_pipeline, paths, rows = (
        DiarizationPipeline(recognition),
        list_recordings("conversations"),
        [],
    )
    for video in False, True:
        analyses = [pipeline.analyze_recording(path, video=video) for path in paths]
        results = [named_pipeline.name_speakers(analysis, references) for analysis in analyses]
        linker, pairs = SpeakerLinker(pipeline), Counter()
        linked = [linker.link_speakers(analysis, analysis.diarization) for analysis in analyses]
        speakers = [
            (index, speaker.speaker, find_main_speaker(path, result, speaker.speaker))
            for index, (path, result) in enumerate(zip(paths, linked, strict=True))
            for speaker in result.speakers
        ]
        for first, second in product(speakers, repeat=2):
            pairs[first[2] == second[2], first[1] == second[1]] += first[0] < second[0]
        links = [f"{pairs[s, True]} of {pairs[s, True] + pairs[s, False]}" for s in (True, False)]
        rows.append(
            [["audio", "audio and video"][video], *score_names(paths, results, people), *links]
        )
    headers = [
        "Input",
        "Right name %",
        "Without v48657",
        "Wrong name %",
        "Same person linked",
        "Others linked",
    ]
    print_markdown("conversations, with wild-video/enroll.csv enrolled", headers, rows)


def measure_detector(pipeline, _):
    system = pipeline.recognition.system

    def join_sessions(corpus, step):
        people = list(group_clips(corpus).values())[::step]
        return [np.concatenate([read_samples(clip) for clip in clips[:10]]) for clips in people]

    def read_clips(corpus):
        return [read_samples(entry.clip) for entry in read_corpus(DATA / corpus)]

    def add_padded_babble(clips, snr_db):
        padded = ([Sound(0, np.pad(samples, 3 * SAMPLE_RATE))] for samples in clips)
        return [add_babble(events, seed, snr_db)[0].samples for seed, events in enumerate(padded)]

    interviews = read_clips("wild-video")
    sets = {
        "wild-video": interviews,
        "wild-video, with 3 s pauses and babble at 10 dB": add_padded_babble(interviews[::3], 10),
        "wild-video, with 3 s pauses and babble at 0 dB": add_padded_babble(interviews[::3], 0),
        "call-sides": read_clips("call-sides"),
        "crema-d, ten clips joined": join_sessions("crema-d", 2),
        "deepfake-timit, ten clips joined": join_sessions("deepfake-timit", 1),
        **{f"{c} (several)": list(map(read_samples, list_recordings(c))) for c in CORPORA[:2]},
    }

    def compute_row(name, clips):
        count, start = 0, time.process_time()
        for samples in clips:
            detector = MultipleSpeakerDetector(
                system.networks.segmenter,
                system.networks.speaker_embedder,
                system.multiple_speakers,
            )
            list(detector.observe_events([Sound(0, samples)]))
            count += detector.measure_other_share() > 0
        milliseconds = 1000 * (time.process_time() - start) / len(clips)
        return name, f"{count} of {len(clips)}", f"{milliseconds:.0f}"

    rows = (compute_row(*each) for each in sets.items())
    print_markdown("More than one speaker", ["Clips", "Detected", "CPU ms per clip"], rows)


def measure_live(pipeline, _):
    def compute_row(corpus):
        results, start = [], time.process_time()
        for path in list_recordings(corpus)[::4]:
            with path.open("rb") as stream:
                results.append((path, list(pipeline.diarize_stream(stream))))
        speed = sum(get_duration(path) for path, _ in results) / (time.process_time() - start)
        return corpus, *compute_der(results), f"{speed:.0f}"

    print_markdown(
        "Live, on every fourth recording",
        ["Corpus", *DER_HEADERS, "Audio s per CPU s"],
        map(compute_row, CORPORA),
    )


def measure_speed(pipeline, arguments):
    """Both read the same 16 kHz WAV files, after one warm-up run."""
    paths = {}
    for corpus in CORPORA:
        for source in list_recordings(corpus)[:: 1 if corpus == "ami" else 3][:4]:
            write_recording(path := DIRECTORY / f"{source.stem}.wav", [read_samples(source)])
            paths[path] = corpus
    output = subprocess.check_output([arguments.senko, "-c", SENKO_SCRIPT, *paths], text=True)
    totals = {corpus: np.zeros(3) for corpus in CORPORA}
    pipeline.diarize_recording(next(iter(paths)))
    for (path, corpus), line in zip(paths.items(), output.splitlines()[-len(paths) :], strict=True):
        start = time.process_time()
        duration = pipeline.diarize_recording(path).duration
        totals[corpus] += duration, json.loads(line), time.process_time() - start
    rows = [[c, f"{d / s:.1f}", f"{d / t:.1f}", f"{s / t:.1f}"] for c, (d, s, t) in totals.items()]
    print_markdown("Audio s per CPU s", ["Corpus", "senko", "talkprint", "Ratio"], rows)


def measure_long(pipeline, _):
    """Run this section alone, because the peak memory is the process's."""
    path, times = build_long_recording(3), {}

    def record_progress(seconds, _):
        times[f"Hour {min(int(seconds // 3600), 2) + 1} read"] = time.process_time() - start

    start = time.process_time()
    result = pipeline.diarize_recording(path, progress=record_progress)
    times["Done"] = time.process_time() - start
    rows = [[f"{name}, CPU s", f"{seconds:.0f}"] for name, seconds in times.items()]
    rows.append(["Peak memory, MB", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024])
    rows += [["Speakers", len(result.speakers)], ["DER %", compute_der([(path, result.turns)])[0]]]
    print_markdown("3 hours, 20 speakers (synthetic)", ["Measure", "Value"], rows)


SECTIONS = {
    "accuracy": measure_accuracy,
    "video": measure_video,
    "names": measure_names,
    "detector": measure_detector,
    "live": measure_live,
    "speed": measure_speed,
    "long": measure_long,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="+", choices=SECTIONS)
    parser.add_argument("--builtin", action="store_true", help="use no networks")
    parser.add_argument("--senko", metavar="PYTHON", help="an interpreter that has senko")
    arguments = parser.parse_args()
    if "speed" in arguments.sections and not arguments.senko:
        parser.error("the section speed needs --senko")
    options = (
        GalleryOptions(system="default") if arguments.builtin else GalleryOptions(models=MODELS)
    )
    pipeline = DiarizationPipeline(create_pipeline(options))
    with threadpool_limits(1):
        for section in arguments.sections:
            SECTIONS[section](pipeline, arguments)


if __name__ == "__main__":
    main()
