"""The `diarize`, `search` and `cache` commands."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Context, Exit, Option

from talkprint.cli import options
from talkprint.cli.destinations import plan_outputs, write_output
from talkprint.cli.output import (
    print_error,
    print_json,
    print_message,
    print_table,
    track_seconds,
)
from talkprint.errors import ClipError, TalkprintError

if TYPE_CHECKING:
    from talkprint import Diarization, Failure, Gallery

STDIN = "-"

NoVideo = Annotated[bool, Option("--no-video", help="Use the audio only, which is faster.")]


def diarize_recordings(
    context: Context,
    recordings: Annotated[
        list[str] | None,
        Argument(help="Video or audio files, directories, or - for stdin.", show_default=False),
    ] = None,
    speaker_count: Annotated[
        int | None,
        Option("--speakers", min=1, metavar="N", help="Number of speakers.  [default: estimated]"),
    ] = None,
    format: Annotated[
        Literal["rttm", "srt", "vtt", "csv", "json", "html"] | None,
        Option(help="The output format.  [default: from --output or --subtitles, else a timeline]"),
    ] = None,
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="PATH", help="A file, or a directory for one file each."),
    ] = None,
    subtitles: Annotated[
        Path | None,
        Option(metavar="FILE", help="An SRT, WebVTT or Whisper JSON transcript to put names on."),
    ] = None,
    link: Annotated[
        bool, Option("--link", help="Give each speaker the same label in every recording.")
    ] = False,
    live: Annotated[
        bool, Option("--live", help="Read a pipe, and print turns as JSON lines as they happen.")
    ] = False,
    no_video: NoVideo = False,
    gallery_path: options.GalleryFile = options.DEFAULT_GALLERY,
    models: options.Models = None,
    cache: options.CacheDirectory = None,
    no_cache: options.NoCache = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Find who speaks when, and name the speakers who are enrolled."""
    from talkprint import Failure
    from talkprint.corpus.subtitles import read_transcript
    from talkprint.diarization.outputs import create_recording_ids, format_diarization
    from talkprint.diarization.outputs.tables import serialize_diarization

    if live:
        unused = "speaker_count", "format", "output", "subtitles", "link", "scheduler"
        options.reject_options(context, unused, "does not apply with --live")
        _print_live_turns(_open_gallery(gallery_path, models), recordings or [STDIN])
        return
    if not recordings:
        raise TalkprintError("Pass RECORDING..., or --live to read a pipe.")
    clips = options.find_recording_paths(recordings)
    if len(clips) > 1 and STDIN in clips:
        raise TalkprintError("- (stdin) must be the only recording.")
    if subtitles and len(clips) > 1:
        raise TalkprintError(f"--subtitles requires one recording, got {len(clips)}.")
    transcript = read_transcript(subtitles) if subtitles else None
    recording_ids = create_recording_ids(["stdin" if clip == STDIN else clip for clip in clips])
    if as_json and output in (None, STDIN):
        if format not in (None, "json"):
            raise TalkprintError(f"--json and --format {format} both print. Add --output PATH.")
        plan = None
    else:
        default_format = transcript.format if transcript else None
        is_batch = len(clips) > 1 or clips != recordings
        inputs = [*clips, subtitles, gallery_path]
        plan = plan_outputs(output, format, default_format, recording_ids, inputs, is_batch)
    if subtitles and plan and plan.format == "rttm":
        raise TalkprintError("RTTM has no text, so it cannot hold --subtitles. Pass --format.")

    gallery = _open_gallery(gallery_path, models, jobs, scheduler)
    settings = {
        "speakers": speaker_count,
        "video": not no_video,
        "cache": options.select_cache(cache, no_cache),
    }
    results = _diarize_clips(gallery, clips, link, bool(scheduler), settings)
    exit_status, pending = 0, {}
    for recording_id, result in zip(recording_ids, results, strict=True):
        if isinstance(result, Failure):
            if as_json:
                print_json(result.as_dict())
            print_error(result.error)
            exit_status = 2
            continue
        if as_json:
            print_json(serialize_diarization(result, transcript))
        elif plan is None or plan.path:
            _print_diarization(result, with_turns=plan is None)
        if plan and plan.paths_by_id:
            text = format_diarization(
                result, plan.format, transcript=transcript, recording_ids=[recording_id]
            )
            write_output(text, plan.paths_by_id[recording_id])
        elif plan:
            pending[recording_id] = result
    if plan and pending:
        text = format_diarization(
            list(pending.values()), plan.format, transcript=transcript, recording_ids=list(pending)
        )
        write_output(text, plan.path)
    raise Exit(exit_status)


def search_recordings(
    name: Annotated[str, Argument(help="An enrolled person.")],
    paths: Annotated[list[str], Argument(help="Video or audio files, or directories of them.")],
    no_video: NoVideo = False,
    gallery_path: options.GalleryFile = options.DEFAULT_GALLERY,
    models: options.Models = None,
    cache: options.CacheDirectory = None,
    no_cache: options.NoCache = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """List the recordings and times at which a person speaks."""
    from talkprint import Failure
    from talkprint.diarization.outputs.timeline import format_time

    clips = options.find_recording_paths(paths)
    gallery = options.open_gallery(gallery_path, jobs, models, scheduler)
    hits, failure_count = [], 0
    results = gallery.search(
        name, clips, video=not no_video, cache=options.select_cache(cache, no_cache)
    )
    for result in results:
        if as_json:
            print_json(result.as_dict())
        if isinstance(result, Failure):
            print_error(result.error)
            failure_count += 1
        else:
            hits.append(result)
    if hits and not as_json:
        rows = [
            (hit.clip, format_time(turn.start, 1), format_time(turn.end, 1), f"{hit.llr:+.1f}")
            for hit in hits
            for turn in hit.turns
        ]
        print_table(["Recording", "Start", "End", "LLR"], rows)
    talk_time = format_time(sum(hit.seconds for hit in hits))
    searched_count = len(clips) - failure_count
    print_message(f"{name} speaks for {talk_time} in {len(hits)} of {searched_count} recordings.")
    raise Exit(2 if failure_count else 0 if hits else 1)


def manage_cache(
    action: Annotated[Literal["info", "clear"], Argument(help="clear erases it.")] = "info",
    cache: options.CacheDirectory = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Show or clear the cached analyses of `diarize` and `search`, which are biometric data."""
    from talkprint.gallery.archives import open_cache

    analyses = open_cache(cache or True)
    removed_count = analyses.clear() if action == "clear" else 0
    entry_count, byte_count = analyses.get_usage()
    if as_json:
        usage = {"entries": entry_count, "bytes": byte_count, "max_bytes": analyses.max_bytes}
        print_json({"directory": str(analyses.directory), **usage, "removed": removed_count})
    elif action == "clear":
        print_message(f"Erased {removed_count} analyses from {analyses.directory}.")
    else:
        sizes = f"{byte_count / 2**20:.1f} MB", f"{analyses.max_bytes / 2**20:.0f} MB"
        headers = ["Directory", "Analyses", "Size", "Limit"]
        print_table(headers, [(analyses.directory, entry_count, *sizes)])


def _open_gallery(
    path: Path,
    models: Path | None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Gallery:
    gallery = options.open_gallery(path, jobs, models, scheduler)
    if not gallery.people():
        print_message(f"Note: nobody is enrolled in {path}, so no speaker is named.")
    return gallery


def _diarize_clips(
    gallery: Gallery, clips: list[str], link: bool, is_remote: bool, settings: dict[str, Any]
) -> Iterator[Diarization | Failure]:
    from talkprint import Failure

    if len(clips) > 1 or (is_remote and STDIN not in clips):
        yield from gallery.diarize_all(clips, link=link, **settings)
        return
    (clip,) = clips
    result: Diarization | Failure
    try:
        with track_seconds("Diarizing") as report_progress:
            source = sys.stdin.buffer if clip == STDIN else clip
            result = gallery.diarize(source, progress=report_progress, **settings)
    except ClipError as error:
        result = Failure(clip, str(error))
    yield result


def _print_diarization(result: Diarization, *, with_turns: bool) -> None:
    from talkprint.cli.timeline import print_timeline
    from talkprint.diarization.outputs import assign_labels
    from talkprint.diarization.outputs.timeline import format_time

    if with_turns and result.turns:
        labels = assign_labels(result)
        rows = [
            (format_time(turn.start, 1), format_time(turn.end, 1), labels[turn.speaker])
            for turn in result.turns
        ]
        print_table(["Start", "End", "Speaker"], rows)
        print()
    print_timeline(result)
    print()


def _print_live_turns(gallery: Gallery, paths: list[str]) -> None:
    if len(paths) > 1:
        raise TalkprintError(f"--live reads one stream, got {len(paths)}.")
    (path,) = paths
    if path == STDIN and sys.stdin.isatty():
        raise TalkprintError("--live needs audio on stdin. Pipe it in, as from `ffmpeg -f wav -`.")
    with nullcontext(sys.stdin.buffer) if path == STDIN else Path(path).open("rb") as stream:
        for turn in gallery.diarize_stream(stream):
            print_json(turn.as_dict())
