"""The synthetic speakers that every embedder is run on when it is first used.

They are audio and images, not embeddings, so they serve networks that were never run here.
"""

import cv2
import numpy as np

from talkprint.features import ClipFeatures, ExtractionConfig, Stream, extract_features
from talkprint.features.tracking.landmarks import FACE_CROP, detect_faces
from talkprint.inference.front_ends import FACE_CROP_PIXELS
from talkprint.media import SAMPLE_RATE, Clip, VideoFrame
from talkprint.synthetic import SyntheticSpeaker

COHORT_SEEDS, TRIAL_SEEDS = range(1000, 1012), range(1012, 1028)  # disjoint from the demo's
WORDS_PER_SENTENCE = 7  # about three seconds
_EXTRACTION = ExtractionConfig(streams=frozenset({"waveform"}))


def synthesize_sentence(seed: int, session: int) -> np.ndarray:
    """Return (samples,) of words that no other speaker or session has."""
    text = " ".join(f"{seed}.{session}.{index}" for index in range(WORDS_PER_SENTENCE))
    return SyntheticSpeaker(seed).synthesize_audio(text, session)


def create_audio_clip(seed: int, session: int) -> ClipFeatures:
    clip = Clip(audio=synthesize_sentence(seed, session), sample_rate=SAMPLE_RATE)
    return extract_features(clip, config=_EXTRACTION)


def create_face_clip(seed: int, session: int) -> ClipFeatures:
    crop = _render_face_crop(seed, session)
    if session:
        crop = _simulate_session(crop, np.random.default_rng([seed, session]))
    return ClipFeatures("", 1, {"face_crops": Stream(np.zeros(1), crop[None])})


def _render_face_crop(seed: int, session: int) -> np.ndarray:
    """Drawn faces embed almost identically, so each speaker gets their own warp and shading."""
    frame = VideoFrame.from_array(0, SyntheticSpeaker(seed).render_photo(session))
    crop = frame.crop(FACE_CROP.build_frame_affine(detect_faces(frame, None)[0][0]), FACE_CROP.size)
    rng, cubic = np.random.default_rng(seed), cv2.INTER_CUBIC

    def draw_field(cell_count: int, parity: int = 1) -> np.ndarray:
        cells = rng.normal(size=(cell_count, cell_count))
        values = cv2.resize(cells, FACE_CROP.size, interpolation=cubic)
        return (values + parity * values[:, ::-1]).astype(np.float32)

    y, x = np.indices(FACE_CROP.size, np.float32)
    warped = cv2.remap(
        crop, x + draw_field(7, -1), y + draw_field(7), cubic, None, cv2.BORDER_REPLICATE
    )
    shading = np.exp(0.09 * draw_field(8) + 0.06 * draw_field(16))
    return (warped * shading[..., None]).clip(0, 255).astype(np.uint8)


def _simulate_session(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Perturb the alignment and the illumination."""
    center = (FACE_CROP_PIXELS / 2,) * 2
    matrix = cv2.getRotationMatrix2D(center, rng.normal(0, 3), rng.normal(1, 0.04))
    matrix = matrix + np.outer(rng.normal(0, 1.5, 2), [0, 0, 1])
    warped = cv2.warpAffine(crop, matrix, crop.shape[:2], borderMode=cv2.BORDER_REPLICATE)
    lit = warped * rng.uniform(0.4, 1) * rng.uniform(0.85, 1.15, 3)
    return (lit + rng.normal(0, 1, lit.shape)).clip(0, 255).astype(np.uint8)
