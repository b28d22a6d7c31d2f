"""The library's main class."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

from talkprint.core.results import (
    Enrolment,
    Failure,
    Identification,
    Inspection,
    Person,
    Verification,
)
from talkprint.core.text import normalize_name
from talkprint.corpus import Entry
from talkprint.errors import ClipError, TalkprintError
from talkprint.gallery.archives import ArchiveMethods
from talkprint.gallery.batch import ProbeGetter, create_probe_getter, list_clips, run_batch
from talkprint.gallery.loader import GalleryLoader, GalleryState
from talkprint.gallery.options import (
    GalleryOptions,
    build_settings,
    describe_missing_networks,
    describe_models,
)
from talkprint.gallery.repository import open_repository
from talkprint.gallery.staging import stage_enrollment
from talkprint.gallery.updates import enroll_people, remove_person
from talkprint.inference.networks import ModelSource
from talkprint.media import ClipLike, get_clip_name
from talkprint.pad.prompt import validate_prompt
from talkprint.recognition import ProbeFeatures, SystemConfig
from talkprint.recognition.config import DEFAULT_FALSE_MATCH_RATE, DEFAULT_TOP
from talkprint.recognition.decision import validate_false_match_rate
from talkprint.recognition.inspection import inspect_clip
from talkprint.recognition.systems import BackgroundSource
from talkprint.workers import Workers


class Gallery(ArchiveMethods):
    """The enrolled people in one file, which the first enrollment creates.

    Threads may share a Gallery, and changes by other processes are seen at once. Every method
    raises GalleryError if the file cannot be used, and ModelError if a network cannot be run.

    Args:
        path: The gallery file.
        system: A system's name or a SystemConfig, for a new gallery. By default "pretrained" if
            networks are installed, and otherwise "default". An existing gallery keeps its own.
        background: A file from `talkprint train`, for a new gallery. By default the shipped one.
        models: A directory of ONNX files, or a `Networks`. By default $TALKPRINT_MODELS, or the
            downloaded networks.
        workers: Runs batches. By default all cores.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        system: str | SystemConfig | None = None,
        background: BackgroundSource = None,
        models: ModelSource = None,
        workers: Workers | None = None,
    ) -> None:
        self.path = Path(path)
        self._repository = open_repository(self.path)
        self._workers = workers or Workers()
        options = GalleryOptions(system, background, models, self._workers)
        self._loader = GalleryLoader(str(self.path), options)
        with self._repository.begin_read() as transaction:
            is_empty = not transaction.list_names(1)
        # Validate the arguments now. A new gallery's calibration can wait until it is needed.
        if not is_empty or system or background or models:
            self._get_state(require_networks=bool(models))

    @property
    def system(self) -> SystemConfig:
        return self._get_state(require_networks=False).pipeline.system

    @property
    def uses(self) -> str:
        """The models that it uses, in words."""
        return describe_models(self.system)

    @property
    def pretrained(self) -> bool:
        """Whether it uses any network."""
        return bool(self.system.networks)

    @property
    def models_note(self) -> str | None:
        """What it loses by using the built-in models, with the remedy, if it does."""
        return describe_missing_networks(self.system)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the cached models. Every change is already on disk when its call returns."""
        self._loader.clear_cache()

    def people(self) -> list[Person]:
        """Return the enrolled people, sorted by name."""
        with self._repository.begin_read() as transaction:
            return [transaction.get_person(name) for name in sorted(transaction.list_names())]

    def enroll(
        self,
        name: str,
        clips: ClipLike | Iterable[ClipLike],
        *,
        text: str | Sequence[str] | None = None,
        force: bool = False,
    ) -> Enrolment:
        """Add clips to a new or an enrolled person.

        Args:
            name: 1 to 200 characters.
            clips: One clip or several.
            text: What all the clips say, or a list of what each says.
            force: Store clips that seem to be of someone else, or of a person with another name.

        Raises:
            ClipError: A clip cannot be used or was refused. Then nothing is stored.
        """
        name = normalize_name(name)
        items = list_clips(clips)
        if not items:
            raise ClipError(f"clips is empty. Give at least one clip of {name}.")
        texts = [text] * len(items) if text is None or isinstance(text, str) else text
        if len(texts) != len(items):
            raise ClipError(f"text has {len(texts)} items for {len(items)} clips. Give one each.")
        entries = [
            Entry(clip=clip, id=get_clip_name(clip), speaker=name, text=clip_text)
            for clip, clip_text in zip(items, texts, strict=True)
        ]
        (result,) = self._enroll_entries(entries, force=force, atomic=True)
        assert isinstance(result, Enrolment)
        return result

    def enroll_all(
        self, entries: Sequence[Entry], *, force: bool = False
    ) -> list[Enrolment | Failure]:
        """Enroll a corpus in one transaction. A clip that cannot be used gives a Failure."""
        return self._enroll_entries(entries, force=force, atomic=False)

    def remove(self, name: str) -> None:
        """Erase a person, and all that was fitted on them. Raises NotEnrolledError."""
        name = normalize_name(name)
        with self._repository.begin_read() as transaction:
            self._loader.require_person(transaction, name)
        with self._repository.begin_write() as transaction:
            remove_person(transaction, self._loader.get_state(transaction).pipeline, name)
        self.close()
        self._repository.vacuum_database()

    def identify(
        self,
        clip: ClipLike,
        *,
        text: str | None = None,
        top: int = DEFAULT_TOP,
        false_match_rate: float = DEFAULT_FALSE_MATCH_RATE,
    ) -> Identification:
        """Decide which enrolled person is speaking, if any, and rank the best `top`.

        `text` is what is said, if known. `false_match_rate` is for each enrolled person. Someone
        who is not enrolled is named at most ten times as often. Raises ClipError.
        """
        state = self._prepare_search(top, false_match_rate)
        probe = state.pipeline.extract_probe(clip, text)
        return self._identify_probe(state, probe, top, false_match_rate)

    def identify_all(
        self,
        entries: Sequence[Entry],
        *,
        top: int = DEFAULT_TOP,
        false_match_rate: float = DEFAULT_FALSE_MATCH_RATE,
    ) -> Iterator[Identification | Failure]:
        """Run `identify` on all cores, and yield the results in order."""
        state = self._prepare_search(top, false_match_rate)

        def identify_entry(entry: Entry, get_probe: ProbeGetter) -> Identification:
            return self._identify_probe(state, get_probe(entry.text), top, false_match_rate)

        return run_batch(identify_entry, entries, state.pipeline, self._workers)

    def verify(
        self,
        name: str,
        clip: ClipLike,
        *,
        text: str | None = None,
        false_match_rate: float = DEFAULT_FALSE_MATCH_RATE,
        voice_only: bool = False,
    ) -> Verification:
        """Decide whether the person `name` is speaking, live.

        Args:
            name: The claim.
            clip: The probe.
            text: A prompt that must be spoken.
            false_match_rate: The fraction of impostors that may be accepted.
            voice_only: Ignore the video, and skip the checks that need it.

        Raises:
            NotEnrolledError: Nobody has that name.
            ClipError: The clip cannot be used.
        """
        validate_false_match_rate(false_match_rate)
        state = self._get_state()
        get_probe = create_probe_getter(state.pipeline, clip)
        return self._verify_claim(state, get_probe, name, text, false_match_rate, voice_only)

    def verify_all(
        self,
        entries: Sequence[Entry],
        *,
        false_match_rate: float = DEFAULT_FALSE_MATCH_RATE,
        voice_only: bool = False,
    ) -> Iterator[Verification | Failure]:
        """Run `verify` on all cores, with each entry's speaker as the claim."""
        validate_false_match_rate(false_match_rate)
        state = self._get_state()

        def verify_entry(entry: Entry, get_probe: ProbeGetter) -> Verification:
            claim, text = entry.speaker, entry.text
            return self._verify_claim(state, get_probe, claim, text, false_match_rate, voice_only)

        return run_batch(verify_entry, entries, state.pipeline, self._workers)

    def inspect(self, clip: ClipLike, *, text: str | None = None) -> Inspection:
        """Report what this gallery's system finds in a clip. Nobody needs to be enrolled."""
        return inspect_clip(self._get_state().pipeline, clip, text)

    def _get_state(self, *, require_networks: bool = True) -> GalleryState:
        with self._repository.begin_read() as transaction:
            state = self._loader.get_state(transaction)
        if require_networks:
            state.pipeline.system.networks.check_availability()
        return state

    def _prepare_search(self, top: int, false_match_rate: float) -> GalleryState:
        validate_false_match_rate(false_match_rate)
        if top < 1:
            raise TalkprintError(f"top must be at least 1, got {top}.")
        with self._repository.begin_read() as transaction:
            self._loader.require_people(transaction)
        return self._get_state()

    def _enroll_entries(
        self, entries: Sequence[Entry], *, force: bool, atomic: bool
    ) -> list[Enrolment | Failure]:
        state = self._get_state()
        with stage_enrollment(state.pipeline, entries, self._workers) as staged:
            results: list[Enrolment | Failure] = [*staged.failures]
            if atomic:
                _raise_failures(results)
            if not staged.names:
                return results
            with self._repository.begin_write() as transaction:
                pipeline = self._loader.get_pipeline(transaction, state)
                index = self._loader.get_duplicate_index(transaction)
                if transaction.get_revision() is None:
                    transaction.put_settings(build_settings(pipeline))
                results += enroll_people(
                    transaction, pipeline, staged, staged.names, index, force=force
                )
                if atomic:
                    _raise_failures(results)
        return results

    def _identify_probe(
        self, state: GalleryState, probe: ProbeFeatures, top: int, false_match_rate: float
    ) -> Identification:
        with self._repository.begin_read() as transaction:
            pipeline = self._loader.get_pipeline(transaction, state)
            references, gallery_size = self._loader.get_candidates(transaction, probe, top)
        return pipeline.identify_probe(
            probe, references, top=top, gallery_size=gallery_size, false_match_rate=false_match_rate
        )

    def _verify_claim(
        self,
        state: GalleryState,
        get_probe: ProbeGetter,
        claim: str | None,
        text: str | None,
        false_match_rate: float,
        voice_only: bool,
    ) -> Verification:
        validate_prompt(text)
        name = normalize_name(claim)
        with self._repository.begin_read() as transaction:
            references = self._loader.get_claim_references(transaction, name)
            pipeline = self._loader.get_pipeline(transaction, state)
        probe = get_probe(text)
        return pipeline.verify_probe(
            probe, references, name, false_match_rate=false_match_rate, voice_only=voice_only
        )


def _raise_failures(results: Sequence[Enrolment | Failure]) -> None:
    if failures := [result for result in results if isinstance(result, Failure)]:
        message = "\n".join([*(failure.error for failure in failures), "Nothing was enrolled."])
        raise ClipError(message, causes=(c for failure in failures for c in failure.causes))
