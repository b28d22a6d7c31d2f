"""Runs systems through a protocol, and records the settings with the results."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

from talkprint.core.background import serialize_background
from talkprint.corpus import Entry
from talkprint.degradations import CLEAN, Condition
from talkprint.errors import ClipError, CorpusError, TalkprintError
from talkprint.evaluation.attacks import AttackResult, summarize_attacks
from talkprint.evaluation.jobs import FUSED
from talkprint.evaluation.layout import TrialLayout
from talkprint.evaluation.measures import Result, compute_results
from talkprint.evaluation.precomputed import select_precomputed_systems
from talkprint.evaluation.probing import EvaluationRun
from talkprint.evaluation.protocols import Protocol
from talkprint.inference.networks import ModelSource, find_networks
from talkprint.media import FeatureArrays, compute_digest
from talkprint.recognition.systems import (
    DEFAULT_SYSTEM,
    PRETRAINED,
    BackgroundSource,
    get_built_in_system,
    load_background,
)
from talkprint.training.feature_cache import FeatureCache
from talkprint.training.network_calibration import create_pretrained_pipeline
from talkprint.workers import Workers


@dataclass(frozen=True)
class Evaluation:
    settings: dict[str, Any]
    results: list[Result]
    problems: list[str]
    """One message for each clip that could not be used."""
    attacks: Sequence[AttackResult] = ()

    def as_dict(self) -> dict[str, Any]:
        results = [result.as_dict() for result in self.results]
        attacks = {"attacks": [attack.as_dict() for attack in self.attacks]} if self.attacks else {}
        return {"settings": self.settings, "results": results, "problems": self.problems} | attacks


def evaluate(
    entries: Sequence[Entry],
    *,
    protocol: Protocol | None = None,
    systems: Sequence[str] = (),
    conditions: Sequence[Condition] = (),
    background: BackgroundSource = None,
    own_background: bool = False,
    models: ModelSource = None,
    attacks: bool = False,
    cache: FeatureCache | None = None,
    seed: int = 0,
    workers: Workers | None = None,
) -> Evaluation:
    """Enroll on clean clips, and probe in each condition.

    Args:
        entries: The corpus, from `read_corpus`.
        protocol: By default by session if the corpus has sessions, and otherwise k-fold.
        systems: By name. By default "pretrained" if `models` is given, and otherwise "default".
        conditions: From `parse_condition`. By default clean.
        background: A background file or model. By default the shipped one.
        own_background: Train a background model on each gallery's enrollment clips.
        models: A directory of networks, or a `Networks`.
        attacks: Also verify presentation attacks made from the probes.
        cache: Stores features between runs. By default none are stored.
        seed: Of the splits, the degradations and the intervals. It replaces the cache's own.
        workers: By default all cores.

    Raises:
        TalkprintError: The arguments conflict, or no trial could be scored.
    """
    protocol, workers = (protocol or Protocol()).resolve_defaults(entries), workers or Workers()
    splits = protocol.create_splits(entries, seed)
    layout = TrialLayout(entries, splits, non_mated_only=protocol.name == "impostors")
    conditions = list({condition.key: condition for condition in conditions or [CLEAN]}.values())
    if own_background and background:
        raise TalkprintError("Give either --background or --own-background.")
    if precomputed := [entry for entry in entries if isinstance(entry.clip, FeatureArrays)]:
        systems = select_precomputed_systems(precomputed, systems, conditions)
        own_background = not background
    if own_background and protocol.trials:
        raise TalkprintError(
            "A trial list enrolls each model alone, which is too little to train a background. "
            "Create one from other people with `talkprint train`, and give it with --background."
        )
    names = list(dict.fromkeys(systems or [PRETRAINED if models else DEFAULT_SYSTEM.name]))
    configs = [get_built_in_system(name) for name in names if name != PRETRAINED]
    if own_background and PRETRAINED in names:
        raise TalkprintError("Pretrained models cannot be trained. Omit --own-background.")
    shared_background = None if own_background else load_background(background)
    networks = find_networks(models, required=True) if PRETRAINED in names else None
    cache = replace(cache or FeatureCache(), seed=seed)
    run = EvaluationRun(entries, conditions, cache, workers, attacks)
    clips = [entry.clip for entry in entries]
    digests = list(workers.map_with_errors(compute_digest, clips, "Hashing clips"))
    splits = [run.exclude_duplicates(split, digests) for split in splits]
    if not shared_background:
        for split in splits:
            run.score_systems(configs, [split], run.train_background(configs, split))
    elif configs:
        run.score_systems(configs, splits, shared_background)
    if shared_background and networks:  # run apart, because the networks change the streams
        pipeline = create_pretrained_pipeline(networks, shared_background, workers.local)
        configs.append(pipeline.system)
        pretrained_run = replace(run, cache=replace(cache, config=pipeline.system.extraction))
        pretrained_run.score_systems([pipeline.system], splits, pipeline.background)
    settings = {
        "talkprint": version("talkprint"),
        "protocol": protocol.name,
        "folds": protocol.folds if protocol.name == "kfold" else None,
        "strangers": protocol.strangers,
        "gallery_size": protocol.gallery_size,
        "systems": names,
        "system_versions": {config.name: config.version for config in configs},
        "models_sha256": networks.fingerprints if networks else None,
        "conditions": [condition.label for condition in conditions],
        "seed": seed,
        "background_sha256": shared_background
        and hashlib.sha256(serialize_background(shared_background)).hexdigest(),
        "own_background": own_background,
        "corpus_sha256": _hash_corpus(entries, digests),
        "transcripts": any(entry.text for entry in entries),
        "clips": len(entries),
        "speakers": len({entry.speaker for entry in entries}),
        "probes": len({index for split in splits for index in split.probes}),
        "galleries": len(splits),
    }
    attack_results = [
        result
        for system, outcomes in run.attack_outcomes.items()
        for result in summarize_attacks(system, outcomes, seed)
    ]
    results = _collect_results(run, layout, with_identification=not protocol.trials, seed=seed)
    return Evaluation(settings, results, list(run.problems), attack_results)


def _collect_results(
    run: EvaluationRun, layout: TrialLayout, *, with_identification: bool, seed: int
) -> list[Result]:
    """Return each fusion's results, and those of every expert that scored at least one trial."""
    results = [
        result
        for (system, index), scores in run.scores.items()
        for result in compute_results(
            system,
            run.conditions[index],
            scores,
            layout,
            with_identification=with_identification,
            seed=seed,
        )
    ]
    scored_parts = {(r.system, r.part) for r in results if r.summary.failure_rate < 1}
    if not scored_parts:
        cause = next(iter(run.problems), "No probe shares a modality with an enrollment.")
        raise CorpusError(f"No trial could be scored. {cause}")
    return [r for r in results if r.part == FUSED or (r.system, r.part) in scored_parts]


def _hash_corpus(entries: Sequence[Entry], digests: Sequence[str | ClipError]) -> str:
    rows = [
        (digest if isinstance(digest, str) else None, entry.speaker, entry.session, entry.text)
        for entry, digest in zip(entries, digests, strict=True)
    ]
    return hashlib.sha256(repr(rows).encode()).hexdigest()
