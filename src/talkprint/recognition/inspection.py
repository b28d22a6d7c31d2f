"""Reports what a system finds in one clip, without a gallery."""

from talkprint.core.results import Evidence, Inspection
from talkprint.core.serialization import serialize_failures, serialize_quality
from talkprint.core.types import Modality
from talkprint.media import ClipLike
from talkprint.pad import Claim
from talkprint.pad.prompt import find_untaught_words
from talkprint.recognition.pipeline import RecognitionPipeline
from talkprint.recognition.references import ReferenceSet
from talkprint.recognition.systems import BUILT_IN_SYSTEMS, load_background
from talkprint.recognition.words import align_words

ALIGNMENT_SYSTEM = "wark-dynamic"  # it has digit models of both the audio and the lips


def inspect_clip(pipeline: RecognitionPipeline, clip: ClipLike, text: str | None) -> Inspection:
    """Raises ClipError if no expert can use the clip."""
    features = pipeline.extract_clip(clip, text)
    reference = pipeline.create_reference([pipeline.extract_enrollment(features)])
    references = ReferenceSet.from_references({features.name: reference})
    comparison = pipeline.compare_probe(pipeline.extract_probe(features), references)
    words = {}
    if features.words:
        aligner = RecognitionPipeline(BUILT_IN_SYSTEMS[ALIGNMENT_SYSTEM], load_background())
        words = align_words(aligner.experts, features)
        for name, spans in align_words(pipeline.experts, features).items():
            is_audio = pipeline.system.experts[name].modalities == {Modality.AUDIO}
            words["voice" if is_audio else name] = spans
    return Inspection(
        clip=features.name,
        duration=features.duration,
        measures=serialize_quality(features.quality),
        missing=serialize_failures(features.failures),
        evidence={
            name: Evidence(quality=item.quality, weight=item.weight, weights=item.weights)
            for name, item in comparison.build_evidence(0).items()
        },
        words=words,
        untaught=find_untaught_words(features.words, pipeline.adaptation.vocabulary),
        checks=comparison.run_checks(Claim()),
    )
