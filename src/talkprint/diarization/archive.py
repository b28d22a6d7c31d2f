"""Many recordings: finding them, and giving each speaker one label across them."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from talkprint.core.templates import EnrollmentFeatures, Reference
from talkprint.diarization.pipeline import DiarizationPipeline
from talkprint.diarization.types import (
    Diarization,
    RecordingAnalysis,
    SpeakerSample,
    format_label,
)
from talkprint.recognition import ReferenceSet

MEDIA_SUFFIXES = frozenset(
    [
        ".3gp",
        ".aac",
        ".ac3",
        ".aif",
        ".aiff",
        ".amr",
        ".asf",
        ".avi",
        ".caf",
        ".flac",
        ".flv",
        ".m2ts",
        ".m4a",
        ".m4b",
        ".m4v",
        ".mka",
        ".mkv",
        ".mov",
        ".mp2",
        ".mp3",
        ".mp4",
        ".mpeg",
        ".mpg",
        ".mts",
        ".mxf",
        ".oga",
        ".ogg",
        ".ogv",
        ".opus",
        ".sph",
        ".ts",
        ".wav",
        ".webm",
        ".wma",
        ".wmv",
    ]
)


def find_recordings(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Return each of `paths` once, with a directory replaced by the media files below it.

    Hidden files are skipped, and links to directories are not followed.
    """
    recordings: list[Path] = []
    for path in map(Path, paths):
        if not path.is_dir():
            recordings.append(path)
            continue
        recordings += sorted(
            child
            for child in path.rglob("[!.]*")
            if child.suffix.lower() in MEDIA_SUFFIXES and not child.is_dir()
        )
    return list(dict.fromkeys(recordings))


class SpeakerLinker:
    """Enrolls each unknown speaker in memory, and identifies later recordings' speakers.

    It uses the threshold of `identify`, so weak evidence gives a new label.
    """

    def __init__(self, pipeline: DiarizationPipeline) -> None:
        self._identifier = pipeline.identifier
        self._references: dict[str, Reference] = {}  # by label
        self._labels_by_name: dict[str, str] = {}
        self._label_count = 0

    def link_speakers(self, analysis: RecordingAnalysis, diarization: Diarization) -> Diarization:
        """Return `diarization` with the labels that all the recordings so far share.

        Two speakers of one recording never share a label: the one who speaks longer keeps it.
        """
        references = ReferenceSet.from_references(self._references)
        labels: dict[str, str] = {}
        for speaker in sorted(diarization.speakers, key=lambda speaker: -speaker.seconds):
            if speaker.name is None:
                sample = analysis.samples[speaker.speaker]
                label = self._identifier.identify_sample(sample, references).name
            else:
                label = self._labels_by_name.get(speaker.name)
            if label and label not in labels.values():
                labels[speaker.speaker] = label
        for speaker in diarization.speakers:
            if speaker.speaker not in labels:
                sample = analysis.samples[speaker.speaker]
                labels[speaker.speaker] = self._add_speaker(speaker.name, sample)
        return diarization.replace_speakers(
            {s.speaker: replace(s, speaker=labels[s.speaker]) for s in diarization.speakers}
        )

    def _add_speaker(self, name: str | None, sample: SpeakerSample) -> str:
        label = format_label(self._label_count)
        self._label_count += 1
        if name is not None:
            self._labels_by_name.setdefault(name, label)
        elif features := self._identifier.extract_features(sample, enrolling=True):
            people = {label: [EnrollmentFeatures(features)]}
            recognition = self._identifier.recognition
            self._references |= recognition.create_references(people)
        return label
