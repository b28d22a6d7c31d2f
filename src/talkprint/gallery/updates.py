"""Changes to a gallery's people, each inside the caller's write transaction."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import batched

from talkprint.core.results import EnrollmentCause, Enrolment, Failure
from talkprint.core.templates import Adaptation, EnrollmentFeatures
from talkprint.gallery.duplicates import DuplicateSearch
from talkprint.gallery.search_index import create_compact_templates
from talkprint.gallery.staging import StagedClip, StagedEnrollment
from talkprint.pad.prompt import fit_vocabulary
from talkprint.recognition import RecognitionPipeline, ReferenceSet
from talkprint.recognition.enrollment import EnrollmentValidator
from talkprint.recognition.pipeline import People
from talkprint.recognition.references import MAX_COHORT_SIZE
from talkprint.storage import Transaction

logger = logging.getLogger(__name__)

PEOPLE_BATCH_SIZE = 256  # whose features are in memory at once


def enroll_people(
    transaction: Transaction,
    pipeline: RecognitionPipeline,
    staged: StagedEnrollment,
    names: Iterable[str],
    index: ReferenceSet,
    *,
    force: bool,
) -> list[Enrolment | Failure]:
    """Store the valid clips of `names`, and create those people's references.

    `index` holds the people who are already enrolled. Returns, for each person, the refused clips
    and then the Enrolment if they have any clip.
    """
    results: list[Enrolment | Failure] = []
    duplicates, changed = DuplicateSearch(transaction, pipeline, index), []
    creates_at_once = pipeline.system.enrollment.refuses_mismatch
    for name in names:
        is_new = not transaction.has_person(name)
        results += _add_clips(transaction, duplicates, name, staged.load_clips(name), force=force)
        if (
            results
            and isinstance(last := results[-1], Enrolment)
            and last.name == name
            and last.added
        ):
            changed.append(name)
            if creates_at_once:  # the rest of the batch is compared with this person
                _put_references(transaction, pipeline, [name])
                if is_new and not force:
                    duplicates.add_person(name)
    if any(requires_adaptation(transaction, pipeline, name) for name in changed):
        adapt_gallery(transaction, pipeline)
    elif not creates_at_once:
        _put_references(transaction, pipeline, changed)
    return results


def remove_person(transaction: Transaction, pipeline: RecognitionPipeline, name: str) -> None:
    """Delete a person, and whatever was fitted on their clips."""
    was_fitted_on = requires_adaptation(transaction, pipeline, name)
    transaction.remove_person(name)
    if was_fitted_on:
        adapt_gallery(transaction, pipeline)


def requires_adaptation(transaction: Transaction, pipeline: RecognitionPipeline, name: str) -> bool:
    """Return whether the gallery's adaptation depends on this person."""
    if name not in transaction.list_names(MAX_COHORT_SIZE):
        return False
    return bool(
        pipeline.list_adapted_experts([*transaction.get_enrollment_features(name).values()])
    )


def adapt_gallery(transaction: Transaction, pipeline: RecognitionPipeline) -> None:
    """Refit the adaptation on the cohort, and rebuild every reference."""
    pipeline = pipeline.fit_adaptation(
        _load_people(transaction, transaction.list_names(MAX_COHORT_SIZE))
    )
    transaction.put_adaptation(pipeline.adaptation)
    _put_references(transaction, pipeline, transaction.list_names())


def migrate_references(transaction: Transaction, pipeline: RecognitionPipeline) -> None:
    """Create the references of a format 1 gallery, keeping the adaptation that still applies."""
    stored, cohort = transaction.get_adaptation(), transaction.list_names(MAX_COHORT_SIZE)
    clips = [clip for clips in _load_people(transaction, cohort).values() for clip in clips]
    experts = {name: stored.experts.get(name, {}) for name in pipeline.list_adapted_experts(clips)}
    vocabulary = fit_vocabulary(clip.teaching for clip in clips)
    transaction.put_adaptation(adaptation := Adaptation(experts, stored.fusion, vocabulary))
    _put_references(transaction, replace(pipeline, adaptation=adaptation), transaction.list_names())


def _add_clips(
    transaction: Transaction,
    duplicates: DuplicateSearch,
    name: str,
    clips: Sequence[StagedClip],
    *,
    force: bool,
) -> list[Enrolment | Failure]:
    validator = EnrollmentValidator(duplicates.pipeline, name)
    existing = transaction.get_enrollment_features(name)
    notes = [
        f"{clip.name}: it is already enrolled, so its text was not used. "
        f"To teach the text, remove {name} and enroll again."
        for clip in clips
        if clip.has_text
        and (stored := existing.get(clip.stored.digest))
        and clip.stored.features.experts.keys() - stored.experts.keys()
    ]
    clips = [*{c.stored.digest: c for c in clips if c.stored.digest not in existing}.values()]
    results: list[Enrolment | Failure] = []
    if not force:
        results += [_refuse_conversation(clip, name) for clip in clips if clip.other_speaker_share]
        clips = [clip for clip in clips if not clip.other_speaker_share]
    features = [clip.stored.features for clip in clips]
    faults = {} if force else _find_faults(validator, duplicates, features, [*existing.values()])
    if force and features and (other := duplicates.find_person(validator, features)):
        notes.append(f"{clips[0].name}: it seems to be {other}, who is already enrolled.")
    stored_clips = []
    refuses_mismatch = validator.pipeline.system.enrollment.refuses_mismatch
    for index, clip in enumerate(clips):
        if fault := faults.get(index):
            cause, description, remedy = fault
            if refuses_mismatch:
                results.append(
                    Failure(clip.name, f"{clip.name}: {description}. {remedy}", (cause,))
                )
                continue
            notes.append(f"{clip.name}: {description}. If so, remove {name} and enroll again.")
        if note := validator.check_modalities(clip.stored.features):
            notes.append(f"{clip.name}: {note}.")
        transaction.add_clip(name, clip.stored)
        stored_clips.append(clip)
    all_features = [*existing.values(), *(clip.stored.features for clip in stored_clips)]
    notes += [
        f"{stored_clips[index - len(existing)].name}: it is stored but not used, because none of "
        f"{name}'s other clips matches it. If it is {name}, add another clip from the same devices."
        for index in (validator.find_unsupported(all_features) if stored_clips else [])
        if index >= len(existing)
    ]
    if transaction.has_person(name):
        person = transaction.get_person(name)
        totals = person.clips, person.speech_seconds, person.lip_seconds
        notes += validator.check_totals(person)
        results.append(Enrolment(name, *totals, person.clips - len(existing), tuple(notes)))
    return results


def _refuse_conversation(clip: StagedClip, name: str) -> Failure:
    message = (
        f"{clip.name}: {clip.other_speaker_share:.0%} of its speech is not the main speaker's. "
        f"Enroll only {name}'s part, with --start and --end or with --rttm and --speaker after "
        "`talkprint diarize`, or use --force if one person speaks."
    )
    return Failure(clip.name, message, (EnrollmentCause.MULTIPLE_SPEAKERS,))


def _find_faults(
    validator: EnrollmentValidator,
    duplicates: DuplicateSearch,
    clips: Sequence[EnrollmentFeatures],
    existing: Sequence[EnrollmentFeatures],
) -> dict[int, tuple[EnrollmentCause, str, str]]:
    """Return the cause, its description and the remedy, by the index of each faulty clip."""
    remedy = f"Omit it, or use --force if it is {validator.name}."
    faults = {
        index: (cause, validator.describe_mismatch(cause), remedy)
        for index, cause in validator.find_mismatches(clips, existing).items()
    }
    valid = {index: clip for index, clip in enumerate(clips) if index not in faults}
    if valid and not existing and (other := duplicates.find_person(validator, [*valid.values()])):
        description = f"it seems to be {other}, who is already enrolled"
        remedy = f"Enroll it as {other}, or use --force if {validator.name} is someone else."
        faults |= dict.fromkeys(valid, (EnrollmentCause.DUPLICATE_PERSON, description, remedy))
    return faults


def _put_references(
    transaction: Transaction, pipeline: RecognitionPipeline, names: Sequence[str]
) -> None:
    logger.debug("Creating %d references", len(names))
    for batch in batched(names, PEOPLE_BATCH_SIZE, strict=False):
        for name, reference in pipeline.create_references(_load_people(transaction, batch)).items():
            transaction.put_reference(
                name, reference, create_compact_templates(pipeline, reference)
            )


def _load_people(transaction: Transaction, names: Iterable[str]) -> People:
    return {name: [*transaction.get_enrollment_features(name).values()] for name in names}
