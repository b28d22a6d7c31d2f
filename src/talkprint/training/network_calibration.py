"""Calibrates an embedder: a known one by its ModelSpec, any other on synthetic speakers."""

import hashlib
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from platformdirs import user_cache_path

from talkprint.core.background import BackgroundModel
from talkprint.core.files import write_atomically
from talkprint.core.templates import ExpertFeatures
from talkprint.core.tensors import (
    CorruptDataError,
    Tensors,
    add_prefix,
    decode_json,
    deserialize_tensors,
    encode_json,
    serialize_tensors,
    stack_tensors,
)
from talkprint.errors import ModelError
from talkprint.experts.base import Expert, pool_quality
from talkprint.experts.embedding import COHORT, EMBEDDINGS, EmbeddingExpert
from talkprint.experts.speaker_embedding import SpeakerEmbeddingExpert
from talkprint.features import ClipFeatures
from talkprint.inference.front_ends import FRONT_ENDS
from talkprint.inference.networks import Networks, UnavailableModel
from talkprint.inference.onnx_models import OnnxModel, OnnxSpeakerEmbedder
from talkprint.inference.specs import CAMPPLUS, SFACE, ScoreModel, Task
from talkprint.recognition import RecognitionPipeline, SystemConfig
from talkprint.recognition.systems import (
    DEFAULT_SYSTEM,
    PRETRAINED,
    build_pretrained_system,
    select_background,
)
from talkprint.scoring.calibration import Calibration
from talkprint.training import synthetic_cohort
from talkprint.training.network_signature import identify_network
from talkprint.workers import Workers

logger = logging.getLogger(__name__)

CALIBRATION_VERSION = 4
"""Incremented whenever the same network would get another calibration."""
MIN_D_PRIME = 0.5  # of a usable network
UNKNOWN_STD_RATIO = 1.2  # of an unknown network's impostor scores, to those of the known one
# An unknown network may place all real voices close together, which a person's own clips reveal.
UNKNOWN_WITHIN_WEIGHT, TYPICAL_WITHIN_SCORE = 0.4, 1.2
_KNOWN_SPECS = {Task.SPEAKER_EMBEDDING: CAMPPLUS, Task.FACE_EMBEDDING: SFACE}


@dataclass(frozen=True, eq=False)
class NetworkCalibration:
    expert_state: Tensors
    calibration: Calibration
    front_end: str | None = None


def create_pretrained_pipeline(
    networks: Networks, background: BackgroundModel, workers: Workers
) -> RecognitionPipeline:
    """Return the pipeline of the system "pretrained", calibrating the networks if needed.

    A background that `talkprint train` adapted to these networks is used as it is. Raises
    ModelError if it was adapted to others, or if a network cannot be run or separates nobody.
    """
    if PRETRAINED in background.fusions:
        if background.network_fingerprints != networks.fingerprints:
            raise ModelError(
                "The background model was trained with other networks. Give the same --models as "
                "to `talkprint train`, or train it again."
            )
    else:
        background = add_networks(background, networks, workers)
    system = build_pretrained_system(set_front_end(networks, background.front_end))
    return RecognitionPipeline(system, select_background(background, system))


def add_networks(
    background: BackgroundModel, networks: Networks, workers: Workers
) -> BackgroundModel:
    """Return the default system's part of `background`, extended to the system "pretrained"."""
    background, system = (
        select_background(background, DEFAULT_SYSTEM),
        build_pretrained_system(networks),
    )
    experts, fusion = dict(background.experts), background.fusions[DEFAULT_SYSTEM.name]
    front_end = None
    for task, result in calibrate_networks(networks, workers).items():
        experts[system.experts[task].model_name] = result.expert_state
        fusion = _replace_calibration(fusion, task, result.calibration)
        front_end = front_end or result.front_end
    return BackgroundModel(experts, {PRETRAINED: fusion}, networks.fingerprints, front_end)


def recalibrate_format_1(
    background: BackgroundModel, system: SystemConfig, workers: Workers
) -> BackgroundModel:
    """Replace the embedders' calibrations of a format 1 gallery, whose scores had another scale."""
    fusion, models = background.fusions[PRETRAINED], system.networks.by_task
    for task in _KNOWN_SPECS.keys() & models.keys():
        if f"{task}.tail" in fusion:
            if isinstance(models[task], UnavailableModel):  # only stored clips will be compared
                calibration = _build_unknown_calibration(task, system.experts[task])
            else:
                networks = Networks.from_tasks({task: models[task]})
                calibration = calibrate_networks(networks, workers)[task].calibration
            fusion = _replace_calibration(fusion, task, calibration)
    return replace(background, fusions={PRETRAINED: fusion})


def set_front_end(networks: Networks, front_end: str | None) -> Networks:
    """Return the networks with this filter bank variant, if their speaker embedder has one."""
    if front_end and isinstance(embedder := networks.speaker_embedder, OnnxSpeakerEmbedder):
        return replace(networks, speaker_embedder=replace(embedder, front_end=front_end))
    return networks


def build_calibration(model: ScoreModel, expert: Expert) -> Calibration:
    """Order a spec's coefficients as the expert orders its quality measures."""
    assert isinstance(expert, EmbeddingExpert)

    def order_coefficients(coefficients: Mapping[str, float]) -> np.ndarray:
        return np.array(
            [coefficients.get(name, 0.0) for name in (*expert.measure_names, "intercept")]
        )

    quality_range = np.tile([[-np.inf], [np.inf]], len(expert.measure_names))
    mean, d_prime = order_coefficients(model.impostor_mean), order_coefficients(model.d_prime)
    return Calibration(quality_range, mean, model.impostor_std, d_prime)


def calibrate_networks(networks: Networks, workers: Workers) -> dict[Task, NetworkCalibration]:
    """Return the calibration of each embedder, from the user's cache directory if it is there."""
    calibrations = {}
    for task in networks.by_task.keys() & _KNOWN_SPECS:
        key = f"{networks.by_task[task].fingerprint} {CALIBRATION_VERSION} {_KNOWN_SPECS[task]}"
        directory = user_cache_path("talkprint") / "calibrations"
        path = directory / hashlib.sha256(key.encode()).hexdigest()
        try:
            calibrations[task] = _decode_calibration(path.read_bytes())
        except OSError, CorruptDataError:
            logger.info("Calibrating the %s", task.label)
            calibrations[task] = _calibrate_network(task, networks, workers)
            with suppress(OSError):  # a read-only home directory costs only time
                write_atomically(path, _encode_calibration(calibrations[task]))
    return calibrations


def _calibrate_network(task: Task, networks: Networks, workers: Workers) -> NetworkCalibration:
    spec, front_end = identify_network(task, networks), None
    if task is Task.SPEAKER_EMBEDDING and isinstance(
        networks.speaker_embedder, OnnxSpeakerEmbedder
    ):
        front_end = spec.front_end if spec else _select_front_end(networks.speaker_embedder)
    expert = build_pretrained_system(set_front_end(networks, front_end)).experts[task]
    is_voice = task is Task.SPEAKER_EMBEDDING
    create_clip = (
        synthetic_cohort.create_audio_clip if is_voice else synthetic_cohort.create_face_clip
    )

    def extract_session(seeds: Sequence[int], session: int) -> list[ExpertFeatures]:
        extract = partial(_extract_features, expert, create_clip, session)
        return list(workers.map(extract, seeds, f"Calibrating the {task.label}"))

    cohort = extract_session(synthetic_cohort.COHORT_SEEDS, 0)
    state = {COHORT: np.array([clip.tensors[EMBEDDINGS][0] for clip in cohort])}
    if spec and spec.score_model:
        return NetworkCalibration(state, build_calibration(spec.score_model, expert), front_end)
    calibration = _build_unknown_calibration(task, expert)
    sessions = (extract_session(synthetic_cohort.TRIAL_SEEDS, session) for session in range(2))
    z, expected_z = _score_trials(expert, state, calibration, *sessions)
    targets = np.eye(len(z), dtype=bool)
    if (d_prime := _compute_d_prime(z, targets)) < MIN_D_PRIME:
        model = networks.by_task[task]
        raise ModelError(
            f"{model.file.path if isinstance(model, OnnxModel) else model.fingerprint}: it does "
            f"not separate people as a {task.label} should (d' is {d_prime:.2f}, below "
            f"{MIN_D_PRIME}). It may need another front end. Replace it, or remove it."
        )
    # The synthetic trials may only make the calibration stricter.
    shift, stretch = max(0, z[~targets].mean()), max(1, z[~targets].std())
    mean = calibration.impostor_mean.copy()
    mean[-1] += shift * calibration.impostor_std
    d_prime_ratio = np.clip((z[targets].mean() - shift) / stretch / expected_z, 0, 1)
    std, d_primes = calibration.impostor_std * stretch, calibration.d_prime * d_prime_ratio
    return NetworkCalibration(
        state, Calibration(calibration.quality_range, mean, std, d_primes), front_end
    )


def _build_unknown_calibration(task: Task, expert: Expert) -> Calibration:
    """Return a stricter version of the calibration of the task's known network."""
    model = _KNOWN_SPECS[task].score_model
    assert model
    mean = dict(model.impostor_mean)
    if task is Task.SPEAKER_EMBEDDING:
        mean["within_score"] += UNKNOWN_WITHIN_WEIGHT
        mean["intercept"] -= UNKNOWN_WITHIN_WEIGHT * TYPICAL_WITHIN_SCORE
    d_prime = {name: value / UNKNOWN_STD_RATIO for name, value in model.d_prime.items()}
    std = model.impostor_std * UNKNOWN_STD_RATIO
    return build_calibration(
        ScoreModel(impostor_mean=mean, impostor_std=std, d_prime=d_prime), expert
    )


def _replace_calibration(fusion: Tensors, name: str, calibration: Calibration) -> Tensors:
    others = {key: values for key, values in fusion.items() if not key.startswith(f"{name}.")}
    return others | add_prefix(name, calibration.to_tensors())


def _select_front_end(embedder: OnnxSpeakerEmbedder) -> str:
    """Return the front end that separates the synthetic speakers best."""
    seeds = synthetic_cohort.COHORT_SEEDS
    sessions = [[synthetic_cohort.synthesize_sentence(seed, i) for seed in seeds] for i in range(2)]

    def measure_separation(front_end: str) -> float:
        expert = SpeakerEmbeddingExpert(replace(embedder, front_end=front_end))
        first, second = ([*map(expert.embed_samples, session)] for session in sessions)
        return _compute_d_prime(np.inner(first, second), np.eye(len(seeds), dtype=bool))

    return max(FRONT_ENDS, key=measure_separation)


def _extract_features(
    expert: Expert, create_clip: Callable[[int, int], ClipFeatures], session: int, seed: int
) -> ExpertFeatures:
    return expert.extract_features({}, create_clip(seed, session), enrolling=False)


def _score_trials(
    expert: Expert,
    state: Tensors,
    calibration: Calibration,
    enrollments: Sequence[ExpertFeatures],
    probes: Sequence[ExpertFeatures],
) -> tuple[np.ndarray, float]:
    """Return z (probes, enrollments), and the mean d' that `calibration` predicts."""
    references = stack_tensors([expert.create_reference(state, [clip]) for clip in enrollments])
    reference_quality, z, d_primes = np.array([pool_quality([c]) for c in enrollments]), [], []
    for probe in probes:
        quality = expert.compute_trial_quality(references, reference_quality, probe)
        z.append(
            calibration.normalize_scores(expert.score_probe(state, references, probe)[0], quality)
        )
        d_primes.append(calibration.predict_d_prime(quality))
    return np.array(z), float(np.mean(d_primes))


def _compute_d_prime(scores: np.ndarray, targets: np.ndarray) -> float:
    non_targets = scores[~targets]
    return float((scores[targets].mean() - non_targets.mean()) / (non_targets.std() + 1e-3))


def _encode_calibration(result: NetworkCalibration) -> bytes:
    groups = {"expert": result.expert_state, "calibration": result.calibration.to_tensors()}
    return serialize_tensors(groups | {"front_end": {"json": encode_json(result.front_end)}})


def _decode_calibration(data: bytes) -> NetworkCalibration:
    groups = deserialize_tensors(data)
    calibration = Calibration.from_tensors(groups["calibration"])
    return NetworkCalibration(
        groups["expert"], calibration, decode_json(groups["front_end"]["json"])
    )
