"""Recognizes another export of a known network by its cosines on fixed synthetic inputs.

The inputs are closed formulas. Changing one invalidates every `ModelSpec.signature`.
"""

import numpy as np

from talkprint.inference.front_ends import FACE_CROP_PIXELS
from talkprint.inference.networks import Networks
from talkprint.inference.specs import DEFAULT_SPECS, ModelSpec, Task, find_spec
from talkprint.media import SAMPLE_RATE
from talkprint.models.projections import l2_normalize

INPUT_COUNT = 6
MAX_SIGNATURE_ERROR = 0.06  # root mean square; it allows for 8-bit weights


def identify_network(task: Task, networks: Networks) -> ModelSpec | None:
    """Return the spec of the embedder for `task`, by its hash or else by its signature."""
    if spec := find_spec(networks.by_task[task].fingerprint):
        return spec
    embeddings = embed_fixed_inputs(task, networks)
    if embeddings.min() >= 0:  # a final ReLU raises impostors' cosines, but barely the signature
        return None
    for spec in DEFAULT_SPECS:
        if spec.task is task and spec.dimension == embeddings.shape[1]:
            errors = compute_signature(embeddings) - spec.signature
            if np.sqrt(np.mean(errors**2)) <= MAX_SIGNATURE_ERROR:
                return spec
    return None


def embed_fixed_inputs(task: Task, networks: Networks) -> np.ndarray:
    """Return (INPUT_COUNT, D) from the speaker embedder or the face embedder."""
    indices = range(INPUT_COUNT)
    if task is Task.SPEAKER_EMBEDDING:
        assert networks.speaker_embedder
        rows = [networks.speaker_embedder.embed_audio(_synthesize_vowels(i)) for i in indices]
    else:
        assert networks.face_embedder
        rows = [networks.face_embedder.embed_face(_render_pattern(i)) for i in indices]
    return l2_normalize(np.array(rows))


def compute_signature(embeddings: np.ndarray) -> np.ndarray:
    """Return the cosine of each pair of the unit `embeddings`."""
    return (embeddings @ embeddings.T)[np.triu_indices(len(embeddings), 1)]


def _synthesize_vowels(index: int) -> np.ndarray:
    """Return 1.5 s of harmonics under three moving formants, with a chirp for a noise floor."""
    times = np.arange(3 * SAMPLE_RATE // 2) / SAMPLE_RATE
    pitch = 85 * 1.25**index * (1 + 0.1 * np.sin(2 * np.pi * (0.7 + 0.2 * index) * times))
    harmonics = np.arange(1, 7500 // pitch.max())[:, None]
    gains = 0.01 + np.zeros((len(harmonics), len(times)))
    for order, center in enumerate((500, 1500, 2600), 1):
        sweep = 1 + 0.35 / order * np.sin(2 * np.pi * (1.3 + order) * times + index)
        gains += 1 / order / (1 + ((harmonics * pitch - center * 1.05**index * sweep) / 90) ** 2)
    voiced = (gains * np.sin(2 * np.pi * harmonics * pitch.cumsum() / SAMPLE_RATE)).sum(axis=0)
    floor = np.sin(np.arange(len(times), dtype=float) ** 2 * 2**0.5)
    return (0.05 * voiced * np.sin(np.pi * 3 * times) ** 2 + 0.001 * floor).astype(np.float32)


def _render_pattern(index: int) -> np.ndarray:
    """Return an RGB image of Gaussian blobs in the layout of an aligned face."""
    y, x = np.indices((FACE_CROP_PIXELS,) * 2)
    a, b, c = np.sin(np.array([1.7, 2.9, 4.3]) * (index + 1))
    blobs = (  # offset from the midline, row, width, height, amplitude
        (0, 60, 42 + 8 * a, 60, 150 + 40 * b),
        (18 + 2 * b, 52, 7 + 2 * c, 3.5 + a, -90),
        (19, 42 + 3 * c, 11, 2.5 + 1.5 * b, -55 - 35 * a),
        (6 + 2 * a, 75 + 3 * b, 4, 2.5, -50),
        (0, 92 + 2 * a, 15 + 4 * c, 3.5 + 2 * b, -70),
        (0, 108, 30, 12, 50 * c),
    )
    image = 30 + 6 * np.sin(x * (0.3 + 0.1 * a) + y * 0.4 * c)
    for offset, row, width, height, amplitude in blobs:
        image += amplitude * np.exp(
            -(((abs(x - 56) - offset) / width) ** 2) - ((y - row) / height) ** 2
        )
    return (image[..., None] * [1.1, 0.85, 0.75]).clip(0, 255).astype(np.uint8)
