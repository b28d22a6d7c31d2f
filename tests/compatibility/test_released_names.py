"""The names that the user documentation of commit d73615c shows. This file also passes there.

Names may be added to the product, but none may be removed from this file.
"""

import dataclasses
import importlib
import inspect
import json
import lzma
import os
import subprocess
import sys
import tomllib
from annotationlib import Format
from operator import attrgetter
from pathlib import Path

import pytest
from typer.main import get_command

import talkprint
from talkprint.cli import app, main

FIXTURES = Path(__file__).with_name("format1")
ADA_CLIP, BEN_CLIP = FIXTURES / "probe-0.mkv", FIXTURES / "probe-1.mkv"

ATTRIBUTES = {
    "talkprint": "Gallery.uses Gallery.pretrained Gallery.__enter__ Enrolment.as_dict "
    "Identification.matched Verification.accepted Person.as_dict Failure.as_dict",
    "talkprint.media": "Sound",
    "talkprint.media.limits": "MAX_DURATION MAX_PIXELS MIN_SAMPLE_RATE MAX_SAMPLE_RATE "
    "MAX_CHANNELS MAX_PIPED_BYTES",
    "talkprint.metrics": "Roc.eer Roc.det Roc.fnmr_at Roc.min_dcf Roc.min_cllr Searches.rank1 "
    "Searches.cmc Searches.fpir Searches.fnir Searches.fnir_at",
}
# For each callable: the number of positional arguments, then the keywords, of the documented calls.
SIGNATURES = {
    "talkprint:Gallery": (0, "path system background models workers"),
    "talkprint:Gallery.enroll": (1, "name clips text force"),
    "talkprint:Gallery.identify": (1, "clip text top"),
    "talkprint:Gallery.verify": (1, "name clip text false_match_rate voice_only"),
    "talkprint:Gallery.inspect": (1, "clip text"),
    "talkprint:Gallery.people": (1, ""),
    "talkprint:Gallery.remove": (1, "name"),
    "talkprint:Gallery.enroll_all": (1, "entries"),
    "talkprint:Gallery.identify_all": (1, "entries"),
    "talkprint:Gallery.verify_all": (1, "entries"),
    "talkprint:Clip": (0, "audio sample_rate frames frame_rate"),
    "talkprint:Excerpt": (3, ""),
    "talkprint:Entry": (0, "clip id speaker session text"),
    "talkprint:read_corpus": (0, "source"),
    "talkprint:random_prompt": (0, ""),
    "talkprint.workers:Workers": (0, "jobs fork"),
    "talkprint.cluster:Cluster": (0, "address"),
    "talkprint.media:read": (1, ""),
    "talkprint.corpus:read_corpus": (0, "source"),
    "talkprint.corpus:read_trials": (0, "path"),
    "talkprint.corpus:read_scores": (0, "path trials"),
    "talkprint.corpus:write_scores": (0, "path scores format trials"),
    "talkprint.degradations:parse_condition": (1, ""),
    "talkprint.metrics:summarise": (1, "threshold reject_failures"),
    "talkprint.metrics:act_dcf": (2, ""),
    "talkprint.metrics:cllr": (2, ""),
    "talkprint.evaluation:evaluate": (1, "protocol conditions workers"),
    "talkprint.evaluation:Protocol": (1, ""),
    "talkprint.evaluation.report:write_report": (2, ""),
    "talkprint.features.tracking:follow_mouths": (0, "pictures"),
    "talkprint.features.tracking:track_lips": (0, "patches"),
}
FLAGS = {
    "demo": "--keep",
    "enroll": "--from --text --gallery --system --background --models --force --jobs --scheduler "
    "--json",
    "identify": "--from --text --top --gallery --models --jobs --json",
    "verify": "--from --text --false-match-rate --voice-only --gallery --models --jobs --json",
    "list": "--gallery --json",
    "remove": "--gallery --json",
    "inspect": "--output -o --text --gallery --models --json",
    "evaluate": "--protocol --folds --strangers --trials --gallery-size --system --condition --snr "
    "--noise --babble --seed --background --models --own-background --attacks --no-text --cache "
    "--no-cache --jobs --scheduler --output -o --scores --note --json",
    "metrics": "--trials --threshold --prior --reject-failures --json",
    "train": "--output -o --system --noise --cache --jobs --scheduler",
    "serve": "--port --host --gallery --models --jobs",
    "models": "--models --json",
    "rebuild": "--from --gallery --models --system --background --force --jobs --json",
}
ENVIRONMENT_VARIABLES = {
    "--gallery": "TALKPRINT_GALLERY",
    "--models": "TALKPRINT_MODELS",
    "--cache": "TALKPRINT_CACHE",
}
ROUTE_FIELDS = {
    "get /v1/people": "",
    "post /v1/people": "name clip text force",
    "delete /v1/people/{name}": "",
    "post /v1/identify": "clip text top",
    "post /v1/verify": "name clip text false_match_rate voice_only",
    "post /v1/challenges": "name",
    "post /v1/challenges/{challenge_id}": "clip",
    "get /v1/prompts": "",
    "post /v1/lips": "clip",
    "get /healthz": "",
}
SYSTEMS = "default wark-static wark-dynamic wark-multi-stream wu-fixed wu-estimated"
CONDITIONS = (
    "clean white@0 babble@0 noise@0 white@0~ room@5 narrowband@3800 size@128x96 dim@0.2 cast@0.25 "
    "blur@1 drop@0.5 covered-mouth@1 covered-eyes@1 mask@1 mouth-crop@1 still@1x4 no-picture "
    "no-sound size@128x96+dim+white@0"
)
PERSON_KEYS = "name clips speech_seconds lip_seconds"
EVIDENCE_KEYS = " ".join(
    [f"evidence.voice.{key}" for key in ("score", "llr", "quality", "weight", "weights")]
    + ["evidence.lips", "checks.synchrony.offset_ms", "checks.movement"]
    + [f"checks.synchrony.{key}" for key in ("outcome", "score", "reason")]
)
IDENTIFY_KEYS = f"clip decision name ranking.name ranking.llr reason {EVIDENCE_KEYS}"
VERIFY_KEYS = f"clip name decision llr reason checks.prompt checks.picture {EVIDENCE_KEYS}"
MEASURE_KEYS = " ".join(
    f"measures.{key}"
    for key in ("speech_seconds", "snr", "faces", "eye_pixels", "lip_seconds", "lip_quality")
)
SUMMARY_KEYS = (
    "trials targets nontargets failures target_failures failure_rate eer eer_interval "
    "eer_with_failures eer_definition resampled min_dcf act_dcf cost.prior cost.miss "
    "cost.false_match cllr min_cllr fnmr_at_fmr at_threshold identification"
)


def assert_keys(value, dotted_keys):
    """Assert that JSON `value` has each of `dotted_keys`. A list stands for its first item."""
    for dotted_key in dotted_keys.split():
        item = value
        for key in dotted_key.split("."):
            item = item[0] if isinstance(item, list | tuple) else item
            assert key in item, dotted_key
            item = item[key]


@pytest.fixture
def gallery_path(tmp_path):
    path = tmp_path / "talkprint.db"
    path.write_bytes(lzma.decompress((FIXTURES / "default.db.xz").read_bytes()))
    return path


@pytest.fixture
def run_command(gallery_path, monkeypatch, capsys):
    """Run a command with --json beside the default gallery, and return its JSON lines."""
    monkeypatch.chdir(gallery_path.parent)

    def run_main(*arguments, statuses=(0,)):
        monkeypatch.setattr(sys, "argv", ["talkprint", *map(str, arguments), "--json"])
        with pytest.raises(SystemExit) as system_exit:
            main()
        output = capsys.readouterr()
        assert system_exit.value.code in statuses, output.err
        return [json.loads(line) for line in output.out.splitlines()]

    return run_main


@pytest.mark.parametrize("module_name", ATTRIBUTES)
def test_attributes_exist(module_name):
    attrgetter(*ATTRIBUTES[module_name].split())(importlib.import_module(module_name))


@pytest.mark.parametrize("name", SIGNATURES)
def test_signature_accepts_documented_call(name):
    module_name, attribute = name.split(":")
    positional_count, keywords = SIGNATURES[name]
    function = attrgetter(attribute)(importlib.import_module(module_name))
    signature = inspect.signature(function, annotation_format=Format.STRING)
    signature.bind(*[None] * positional_count, **dict.fromkeys(keywords.split()))


def test_documented_defaults():
    def get_default(function, name):
        return inspect.signature(function, annotation_format=Format.STRING).parameters[name].default

    assert get_default(talkprint.Gallery.identify, "top") == 5
    assert get_default(talkprint.Gallery.verify, "false_match_rate") == 0.001
    assert get_default(talkprint.Gallery.verify, "voice_only") is False
    assert get_default(talkprint.Gallery.enroll, "force") is False
    assert len(talkprint.random_prompt().split()) >= 4  # like a threshold, it may become stricter


def test_error_hierarchy():
    for name in "ClipError", "CorpusError", "GalleryError", "ModelError":
        assert issubclass(getattr(talkprint, name), talkprint.TalkprintError)


def test_results_are_frozen_dataclasses_without_truth_value(gallery_path):
    gallery = talkprint.Gallery(gallery_path)
    verification = gallery.verify("ada", ADA_CLIP)
    for result, keys in (
        (verification, "clip name decision llr evidence reason checks"),
        (gallery.identify(ADA_CLIP), "clip decision name ranking evidence reason checks"),
        (gallery.people()[0], PERSON_KEYS),
        (gallery.enroll("eve", FIXTURES / "probe-4.mkv"), f"{PERSON_KEYS} added notes"),
    ):
        assert set(keys.split()) <= {field.name for field in dataclasses.fields(result)}
        assert_keys(result.as_dict(), keys)
        with pytest.raises(dataclasses.FrozenInstanceError):
            result.name = "other"
        with pytest.raises(TypeError):
            bool(result)
    attrgetter("score", "llr", "quality", "weight", "weights")(verification.evidence["voice"])
    attrgetter("outcome", "score", "reason", "offset_ms")(verification.checks["synchrony"])


def test_media_events_have_documented_attributes():
    from talkprint import media

    events = list(media.read(ADA_CLIP))
    block = next(event for event in events if isinstance(event, media.Sound))
    frame = next(event for event in events if not isinstance(event, media.Sound))
    assert (block.samples.ndim, frame.grey(160).ndim, frame.rgb().ndim) == (1, 2, 3)
    assert callable(frame.crop)
    assert min(block.time, frame.time) == pytest.approx(0, abs=0.1)


def test_system_protocol_and_condition_names(tmp_path):
    from talkprint.degradations import parse_condition
    from talkprint.evaluation import Protocol

    for name in SYSTEMS.split():
        assert not talkprint.Gallery(tmp_path / "new.db", system=name).pretrained
    for name in "session", "kfold", "impostors", "open-set":
        assert Protocol(name).name == name
    assert Protocol("trials", trials=tmp_path / "trials").name == "trials"
    for text in CONDITIONS.split():
        assert parse_condition(text, babble=[ADA_CLIP] * 6, noises=[ADA_CLIP]).label


@pytest.mark.parametrize("command", FLAGS)
def test_flags_and_environment_variables(command):
    parameters = get_command(app).commands[command].params
    variables = {flag: parameter.envvar for parameter in parameters for flag in parameter.opts}
    for flag in FLAGS[command].split():
        assert variables[flag] == ENVIRONMENT_VARIABLES.get(flag)


@pytest.mark.parametrize("variable", ["TALKPRINT_ADMIN_TOKEN", "TALKPRINT_KIOSK_TOKEN"])
def test_serve_reads_token_variable(variable, tmp_path):
    command = [sys.executable, "-m", "talkprint", "serve", "--port=0"]
    environment = os.environ | {variable: "short"}
    process = subprocess.run(
        command, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert (process.returncode, variable in process.stderr) == (2, True)


def test_extras_and_entry_point():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert project["optional-dependencies"].keys() >= {"dask", "pretrained", "service", "test"}
    assert "talkprint" in project["scripts"]


def test_json_keys_and_exit_statuses_of_gallery_commands(run_command):
    assert_keys(run_command("list"), PERSON_KEYS)
    assert_keys(run_command("identify", ADA_CLIP), IDENTIFY_KEYS)
    assert_keys(run_command("verify", "ada", BEN_CLIP, "--text=471", statuses=[1]), VERIFY_KEYS)
    assert_keys(run_command("identify", "missing.mp4", statuses=[2]), "clip error")
    inspection_keys = "clip duration missing evidence words untaught checks"
    assert_keys(run_command("inspect", ADA_CLIP), f"{inspection_keys} {MEASURE_KEYS}")
    enrollment = run_command("enroll", "eve", FIXTURES / "probe-4.mkv")
    assert_keys(enrollment, f"{PERSON_KEYS} added notes")
    assert run_command("remove", "eve") == [{"name": "eve", "removed": True}]
    run_command("remove", "eve", statuses=[2])
    assert_keys(run_command("models"), "kind model licence installed file sha256")


def test_json_keys_and_files_of_evaluation_commands(run_command, tmp_path):
    names = "probe-0", "probe-taught", "probe-1", "probe-4"
    rows = [f"{FIXTURES / name}.mkv,p{i // 2},{i % 2 + 1}" for i, name in enumerate(names)]
    (tmp_path / "manifest.csv").write_text("\n".join(["path,speaker,session", *rows]))
    (evaluation,) = run_command("evaluate", "manifest.csv", "-o", "out", "--no-cache", "--jobs=1")
    assert_keys(evaluation, "settings.protocol settings.corpus problems")
    verdicts = "true_accepts genuine_unsure false_rejects genuine_failed genuine_stopped "
    verdicts += "false_accepts impostors_unsure matched mismatched enrolled_unsure"
    (fused,) = (result for result in evaluation["results"] if result["part"] == "fused")
    assert_keys(fused, f"system condition snr {SUMMARY_KEYS} identification.rank1")
    assert_keys(fused["verdicts"], verdicts)
    assert_keys(fused["verdicts"]["matched"], "count of rate interval")
    assert_keys(fused["speakers"], "name probes errors failures mean_llr least_margin")
    for name in "report.html", "results.json", "results.csv", "results.md", "plots":
        assert (tmp_path / "out" / name).exists()
    (summary,) = run_command("metrics", "out/scores/default_clean_fused.txt", "--threshold=0")
    assert_keys(summary, SUMMARY_KEYS)
    threshold_keys = "threshold false_matches nontargets false_non_matches targets fmr fnmr"
    assert_keys(summary["at_threshold"], threshold_keys)


def test_routes_fields_and_response_keys(gallery_path):
    from fastapi.testclient import TestClient

    from talkprint.service.app import create_app
    from talkprint.service.settings import Settings

    service = create_app(Settings(gallery_path, "admin", "kiosk", None, 1))
    openapi = service.openapi()
    for route, fields in ROUTE_FIELDS.items():
        method, path = route.split()
        operation = openapi["paths"][path][method]
        if fields:
            ((media_type, content),) = operation["requestBody"]["content"].items()
            assert (media_type == "application/json") == (path == "/v1/challenges")
            schema = openapi["components"]["schemas"][content["schema"]["$ref"].split("/")[-1]]
            assert_keys(schema["properties"], fields)
            assert set(schema["required"]) <= {"name", "clip"}

    files = {"clip": ("clip.mkv", ADA_CLIP.read_bytes())}
    with TestClient(service, headers={"Authorization": "Bearer admin"}) as client:
        for path in "/", "/docs", "/openapi.json", "/healthz", "/metrics", "/v1/prompts":
            assert client.get(path).status_code == 200
        assert_keys(client.get("/v1/people").json(), PERSON_KEYS)
        assert_keys(client.post("/v1/identify", files=files).json(), IDENTIFY_KEYS)
        lips = client.post("/v1/lips", files=files).json()
        assert_keys(lips, f"missing advice times contours {MEASURE_KEYS}")
        challenge = client.post("/v1/challenges", json={"name": "ada"}).json()
        assert_keys(challenge, "id name prompt expires_in")
        assert_keys(
            client.post(f"/v1/challenges/{challenge['id']}", files=files).json(), VERIFY_KEYS
        )
        assert client.delete("/v1/people/ben").json() == {"name": "ben", "removed": True}
        assert_keys(client.delete("/v1/people/ben").json(), "error")
