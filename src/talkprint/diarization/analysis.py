"""One pass over a recording, from its audio and video to unnamed speaker turns."""

from collections.abc import Iterable, Iterator
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from talkprint.core.tensors import subsample_uniformly
from talkprint.core.vad_network import compute_speech_probability, compute_vad_energies
from talkprint.diarization.boundaries import refine_boundaries
from talkprint.diarization.config import DiarizationConfig
from talkprint.diarization.faces import Face, FaceCollector
from talkprint.diarization.turns import (
    LabeledSpan,
    build_turns,
    find_second_speakers,
    locate_boundaries,
)
from talkprint.diarization.types import (
    Diarization,
    RecordingAnalysis,
    Speaker,
    SpeakerSample,
    SpeakerTurn,
    format_label,
)
from talkprint.errors import ClipError
from talkprint.features import ExtractionConfig, extract_chunks
from talkprint.features.audio.vad import MIN_ONSET_FRAMES
from talkprint.features.speakers.embedding import AudioAnalyzer, EmbeddedSegments, SpeakerModels
from talkprint.features.speakers.spool import AudioSpool
from talkprint.inference.networks import Networks
from talkprint.media import Sound, VideoFrame
from talkprint.models.projections import l2_normalize
from talkprint.models.speaker_clustering import (
    SegmentStatistics,
    cluster_segments,
    force_speaker_count,
    refine_clusters,
)

if TYPE_CHECKING:
    from talkprint.diarization.face_evidence import FaceEvidence

ANALYSIS_VERSION = 4
"""Incremented whenever the code or the built-in weights change an analysis. It keys the cache."""

type Events = Iterable[Sound | VideoFrame]


def analyze_events(
    events: Events,
    clip_name: str,
    networks: Networks,
    config: DiarizationConfig,
    speaker_count: int | None = None,
) -> RecordingAnalysis:
    """Return the analysis of one `media.read` pass. Raises ClipError if it has no audio."""
    models = config.audio.select_models(networks.segmenter, networks.speaker_embedder)
    collector = FaceCollector(networks.face_embedder, config.video)
    extraction = ExtractionConfig(
        streams=frozenset({"face_crops"}), face_detector=networks.face_detector, subsampling=None
    )
    with AudioSpool() as spool:
        analyzer = AudioAnalyzer(models, spool)

        def analyze_audio() -> Iterator[Sound | VideoFrame]:
            for event in events:
                if isinstance(event, Sound):
                    analyzer.add(event)
                yield event

        for chunk in extract_chunks(analyze_audio(), extraction):
            collector.add(chunk)
        if not spool.sample_count:
            raise ClipError(f"{clip_name}: it has no audio. Diarization needs an audio track.")
        embedded = analyzer.finish()
        if config.confirms_speech:
            embedded = drop_non_speech_clusters(embedded, spool, models, config)
        return assign_speakers(
            embedded, collector.faces, spool, clip_name, models, config, speaker_count
        )


def drop_non_speech_clusters(
    embedded: EmbeddedSegments, spool: AudioSpool, models: SpeakerModels, config: DiarizationConfig
) -> EmbeddedSegments:
    """Remove each cluster in whose excerpt the built-in detector finds no speech.

    The segmentation network takes some tones for speech, and those form clusters of their own.
    """
    if not (segments := embedded.segments):
        return embedded
    statistics, _ = embedded.compute_statistics(models.clustering)
    labels = cluster_segments(statistics, models.clustering)

    def has_speech(label: int) -> bool:
        rows = select_excerpt(statistics, np.flatnonzero(labels == label), config.excerpt_seconds)
        audio = [spool.read_samples(segments[row].start, segments[row].end) for row in rows]
        probability = compute_speech_probability(compute_vad_energies(np.concatenate(audio)))
        return bool(np.count_nonzero(probability > 0.5) >= MIN_ONSET_FRAMES)

    is_kept = np.isin(labels, [label for label in np.unique(labels) if has_speech(label)])
    return EmbeddedSegments(
        list(compress(segments, is_kept)), list(compress(embedded.embeddings, is_kept))
    )


def assign_speakers(
    embedded: EmbeddedSegments,
    faces: list[Face],
    spool: AudioSpool,
    clip_name: str,
    models: SpeakerModels,
    config: DiarizationConfig,
    speaker_count: int | None = None,
) -> RecordingAnalysis:
    """Cluster the segments by voice and by face, and sample each speaker."""
    segments, duration = embedded.segments, round(spool.duration, 3)
    if not segments:
        return RecordingAnalysis(Diarization(clip_name, duration, (), ()), {})
    statistics, reliability = embedded.compute_statistics(models.clustering)
    labels = cluster_segments(statistics, models.clustering)
    evidence: FaceEvidence | None = None
    if faces:
        from talkprint.diarization import face_evidence  # imports SciPy

        evidence = face_evidence.FaceEvidence(faces, segments, reliability, config.video)
        labels = evidence.seed_labels(labels)
        labels = refine_clusters(statistics, labels, models.clustering, evidence)
    if speaker_count:
        labels = force_speaker_count(statistics, labels, speaker_count, models.clustering, evidence)
    labels = np.argsort(np.argsort(np.unique(labels, return_index=True)[1]))[labels]

    has_overlap = reliability >= config.min_overlap_reliability
    spans = build_turns(
        refine_boundaries(locate_boundaries(segments, statistics, labels), labels, spool),
        labels,
        find_second_speakers(segments, labels) if has_overlap else [],
        config.max_pause_seconds,
    )
    speaker_faces = evidence.find_speaker_faces(labels) if evidence else [[]] * (labels.max() + 1)

    def create_turn(span: LabeledSpan) -> SpeakerTurn:
        face_indices = speaker_faces[span.label]
        box = evidence.find_speaking_box(face_indices, span.start, span.end) if evidence else None
        return SpeakerTurn(
            round(span.start, 3), round(span.end, 3), format_label(span.label), face=box
        )

    turns = tuple(map(create_turn, spans))
    speakers, samples = [], {}
    for index, face_indices in enumerate(speaker_faces):
        label = format_label(index)
        rows = select_excerpt(statistics, np.flatnonzero(labels == index), config.excerpt_seconds)
        audio = [spool.read_samples(segments[row].start, segments[row].end) for row in rows]
        face = faces[face_indices[0]] if face_indices else Face()
        samples[label] = SpeakerSample(np.concatenate(audio, dtype=np.float16), face.decode_crops())
        seconds = sum(turn.end - turn.start for turn in turns if turn.speaker == label)
        speakers.append(Speaker(label, round(seconds, 3), thumbnail=samples[label].thumbnail))
    return RecordingAnalysis(Diarization(clip_name, duration, tuple(speakers), turns), samples)


def select_excerpt(statistics: SegmentStatistics, rows: np.ndarray, seconds: float) -> np.ndarray:
    """Return those of a speaker's segment `rows` that total about `seconds`, in time order.

    They are spread over the recording. The quarter least like the speaker is left out first, as
    it holds the overlap and the segments that straddle a change.
    """
    first_order = statistics.first_order[rows]
    count = int(np.ceil(seconds / statistics.durations[rows].mean()))
    order = np.argsort(-first_order @ l2_normalize(first_order.sum(axis=0)))
    kept = np.sort(rows[order[: max(len(rows) * 3 // 4, min(count, len(rows) * 9 // 10), 2)]])
    return subsample_uniformly(kept, count)
