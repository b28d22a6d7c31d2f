import pytest
from typer.testing import CliRunner

from talkprint import TalkprintError
from talkprint.cli import app


@pytest.mark.parametrize("command", [["diarize", "--format=csv"], ["train"]])
def test_output_never_overwrites_another_gallery(enrolled_gallery, command):
    content = enrolled_gallery.path.read_bytes()
    with pytest.raises(TalkprintError, match="is a database"):
        CliRunner().invoke(
            app, [*command, "a.wav", "-o", str(enrolled_gallery.path)], catch_exceptions=False
        )
    assert enrolled_gallery.path.read_bytes() == content
