"""Galleries and backgrounds that commit d73615c wrote open whole and give its answers."""

import json
import lzma
from pathlib import Path

import pytest

from talkprint import Gallery

FIXTURES = Path(__file__).with_name("format1")
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())
PROMPT = "four seven one nine two six five"


def open_fixture(name, directory):
    path = directory / f"{name}.db"
    path.write_bytes(lzma.decompress((FIXTURES / f"{name}.db.xz").read_bytes()))
    return Gallery(path, models=FIXTURES / "models" if name == "stub-networks" else None)


def assert_equivalent(actual, expected):
    """Equal JSON values, with floats to 1e-4 and without message text."""
    if isinstance(expected, dict):
        assert actual.keys() >= expected.keys()
        for key in expected.keys() - {"reason", "clip"}:
            assert_equivalent(actual[key], expected[key])
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_equivalent(*pair)
    else:
        assert actual == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", EXPECTED)
def test_gallery_keeps_people_and_decisions(name, tmp_path):
    """Scores may change between releases. Nobody is lost, and no impostor gets in."""
    gallery, expected = open_fixture(name, tmp_path), EXPECTED[name]
    assert_equivalent([person.as_dict() for person in gallery.people()], expected["people"])
    own, other, non_mated = (FIXTURES / result["clip"] for result in expected["identify"])
    assert [gallery.identify(probe).ranking[0].name for probe in (own, other)] == ["ada", "ben"]
    assert gallery.identify(non_mated).name is None
    accepted = [gallery.verify("ada", probe).accepted for probe in (own, other)]
    assert accepted[0] >= (expected["verify"][0]["decision"] == "accept")
    assert not accepted[1]


@pytest.mark.parametrize("name", EXPECTED)
def test_gallery_accepts_enrollment_and_removal(name, tmp_path):
    gallery = open_fixture(name, tmp_path)
    gallery.enroll("eve", FIXTURES / "probe-4.mkv")
    gallery.remove("cleo")
    assert [person.name for person in gallery.people()] == ["Dév 007", "ada", "ben", "eve"]
    assert gallery.identify(FIXTURES / "probe-1.mkv").ranking[0].name == "ben"


def test_gallery_keeps_taught_words(tmp_path):
    gallery = open_fixture("default", tmp_path)
    result = gallery.inspect(FIXTURES / "probe-taught.mkv", text="abre la puerta por favor")
    assert result.untaught == []
    assert result.checks["prompt"].outcome == "pass"


def test_background_creates_and_reopens_galleries(tmp_path):
    background = FIXTURES / "background.talkprint"
    existing = Gallery(open_fixture("own-background", tmp_path).path, background=background)
    assert len(existing.people()) == 4
    gallery = Gallery(tmp_path / "new.db", background=background)
    gallery.enroll("ada", FIXTURES / "probe-0.mkv")
    gallery.enroll("ben", FIXTURES / "probe-1.mkv")
    assert gallery.identify(FIXTURES / "probe-taught.mkv").ranking[0].name == "ada"


def test_read_only_gallery_opens_and_is_unchanged(tmp_path, monkeypatch):
    monkeypatch.setattr("os.access", lambda path, mode: False)  # file modes do not restrict root
    gallery = open_fixture("own-background", tmp_path)
    assert gallery.identify(FIXTURES / "probe-1.mkv").ranking[0].name == "ben"
    original = lzma.decompress((FIXTURES / "own-background.db.xz").read_bytes())
    assert gallery.path.read_bytes() == original


def test_failed_reference_rebuild_leaves_format_1_file_unchanged(tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("talkprint.gallery.updates.create_compact_templates", interrupt)
    with pytest.raises(KeyboardInterrupt):
        open_fixture("default", tmp_path)
    expected = lzma.decompress((FIXTURES / "default.db.xz").read_bytes())
    assert (tmp_path / "default.db").read_bytes() == expected


def test_migration_without_networks_gives_the_same_scores(tmp_path):
    probe = FIXTURES / "probe-0.mkv"
    expected = open_fixture("stub-networks", tmp_path).identify(probe).ranking
    path = tmp_path / "listed.db"
    path.write_bytes(lzma.decompress((FIXTURES / "stub-networks.db.xz").read_bytes()))
    assert len(Gallery(path).people()) == 4
    assert Gallery(path, models=FIXTURES / "models").identify(probe).ranking == expected
