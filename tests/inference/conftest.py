import pytest
from stub_networks import write_face_network, write_speaker_network


@pytest.fixture(scope="session")
def stub_model_directory(tmp_path_factory):
    """Its file names are misleading on purpose."""
    directory = tmp_path_factory.mktemp("stub-models")
    write_speaker_network(directory / "face.onnx")
    write_face_network(directory / "voice.onnx")
    return directory
