"""The `enroll`, `list` and `remove` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Exit, Option

from talkprint.cli import options
from talkprint.cli.output import print_error, print_json, print_message, print_table
from talkprint.errors import TalkprintError

if TYPE_CHECKING:
    from talkprint import Person


def enroll_people(
    context: Context,
    name: options.Name = None,
    clips: Annotated[
        list[str] | None, Argument(help="Video or audio files, or photographs.", show_default=False)
    ] = None,
    corpus: options.Corpus = None,
    text: options.Text = None,
    start: options.Start = None,
    end: options.End = None,
    rttm: Annotated[
        Path | None, Option(metavar="FILE", help="The clips' speaker turns, as from `diarize`.")
    ] = None,
    speaker: Annotated[
        str | None, Option(metavar="LABEL", help="Whose turns in --rttm to enroll.")
    ] = None,
    gallery_path: options.GalleryFile = options.DEFAULT_GALLERY,
    system: Annotated[
        str | None, Option(metavar="NAME", help="The recognition system of a new gallery.")
    ] = None,
    background: options.BackgroundFile = None,
    models: options.Models = None,
    force: Annotated[
        bool,
        Option(
            "--force",
            help="Enroll clips that seem to be of someone else, of several speakers, "
            "or of a person who is enrolled under another name.",
        ),
    ] = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Enroll a person, or add clips to an enrolled person."""
    from talkprint import Enrolment, Failure, Gallery

    entries = options.collect_entries(
        name, clips, corpus, text, require_speakers=True, start=start, end=end
    )
    if (rttm is None) != (speaker is None):
        raise TalkprintError("--rttm FILE and --speaker LABEL require each other.")
    if rttm:
        unused = "corpus", "text", "start", "end"
        options.reject_options(context, unused, "does not apply with --rttm")
    if scheduler and not corpus:
        raise TalkprintError("--scheduler requires --from CORPUS.")
    workers, is_new = options.create_workers(jobs, scheduler), not gallery_path.exists()
    with Gallery(
        gallery_path, system=system, background=background, models=models, workers=workers
    ) as gallery:
        if is_new:
            print_message(f"The new gallery {gallery_path} uses {gallery.uses}.")
            if note := gallery.models_note:
                print_message(note)
        else:
            options.warn_if_models_unused(models, gallery)
        results: list[Enrolment | Failure]
        if name and clips and rttm and speaker is not None:
            results = [
                gallery.enroll_speaker(name, clips, turns=rttm, speaker=speaker, force=force)
            ]
        elif name and clips:
            excerpts = [entry.clip for entry in entries]
            results = [gallery.enroll(name, excerpts, text=text, force=force)]
        else:
            results = gallery.enroll_all(entries, force=force)
    enrollments = [result for result in results if isinstance(result, Enrolment)]
    failures = [result for result in results if isinstance(result, Failure)]
    if as_json:
        for result in results:
            print_json(result.as_dict())
    elif enrollments:
        rows = [(person.name, person.added, *_format_totals(person)) for person in enrollments]
        print_table(["Name", "New clips", "Clips", "Speech", "Lips"], rows)
        for note in (note for person in enrollments for note in person.notes):
            print_message(f"Note: {note}")
    if failures:
        for failure in failures:
            print_error(failure.error)
        print_error(
            f"{len(failures)} of {len(entries)} clips failed. Stored in {gallery_path}: "
            f"{len(entries) - len(failures)} clips of {len(enrollments)} people."
        )
        raise Exit(2)


def list_people(
    gallery_path: options.GalleryFile = options.DEFAULT_GALLERY,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """List the enrolled people."""
    people = options.open_gallery(gallery_path).people()
    if not people:
        print_message(f"Nobody is enrolled in {gallery_path}. Run `talkprint enroll NAME CLIP...`.")
    elif as_json:
        for person in people:
            print_json(person.as_dict())
    else:
        rows = [(person.name, *_format_totals(person)) for person in people]
        print_table(["Name", "Clips", "Speech", "Lips"], rows)


def remove_person(
    name: Annotated[str, Argument(help="The person's name.")],
    gallery_path: options.GalleryFile = options.DEFAULT_GALLERY,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Erase a person and all data derived from their clips."""
    options.open_gallery(gallery_path).remove(name)
    if as_json:
        print_json({"name": name, "removed": True})
    else:
        print_message(f"Erased {name} from {gallery_path}.")


def _format_totals(person: Person) -> tuple[str, str, str]:
    return str(person.clips), f"{person.speech_seconds:.1f} s", f"{person.lip_seconds:.1f} s"
