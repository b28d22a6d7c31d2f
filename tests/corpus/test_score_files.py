import numpy as np
import pytest
from numpy.testing import assert_array_equal

from talkprint.corpus import Scores, Trial, read_scores, read_trials, write_scores
from talkprint.errors import CorpusError
from talkprint.metrics import summarise


@pytest.fixture
def write_file(tmp_path):
    def write_text(text, name="scores"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write_text


@pytest.mark.parametrize(
    "text",
    [
        "007 NA target\n007 b#1 nontarget\n",
        "\ufeff1 007 NA\r\n\r\n0\t007  b#1 \r\n",
        "007,NA,1\n007, b#1,0",
    ],
)
def test_read_trial_list_formats(write_file, text):
    assert read_trials(write_file(text)) == [Trial("007", "NA", True), Trial("007", "b#1", False)]


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_delimited_list_allows_spaces_in_names(write_file, delimiter):
    trials = write_file(
        f"Ada L{delimiter}a b.mp4{delimiter}target\nben{delimiter}a b.mp4{delimiter}nontarget\n",
        "trials",
    )
    assert read_trials(trials) == [Trial("Ada L", "a b.mp4", True), Trial("ben", "a b.mp4", False)]
    scores = write_file(
        f"ben{delimiter}a b.mp4{delimiter}-1\nAda L{delimiter}a b.mp4{delimiter}2.5\n"
    )
    assert read_scores(scores, trials).values.tolist() == [2.5, -1]


def test_whitespace_delimited_list_allows_commas_in_names(write_file):
    assert read_trials(write_file("L,Ada a,1 target\n")) == [Trial("L,Ada", "a,1", True)]


def test_read_trial_list_with_numeric_names_or_no_labels(write_file):
    assert read_trials(write_file("1 0 nontarget\n")) == [Trial("1", "0", False)]
    assert read_trials(write_file("001 b 0\n")) == [Trial("001", "b", False)]
    assert read_trials(write_file("a b\n")) == [Trial("a", "b", None)]
    with pytest.raises(CorpusError, match="could be the label"):
        read_trials(write_file("1 5 0\n"))
    with pytest.raises(CorpusError, match="line 3: 'a c maybe'"):
        read_trials(write_file("a b target\n\na c maybe\n"))


@pytest.mark.parametrize(
    "text",
    [
        "1 0.5\n-1 nan\n",
        "# dev\n1\t5e-1\r\n\r\n0\tNaN",
        "0.5 target\nnan nontarget\n",
        "1.000000e+00 5.000000e-01\n-1.000000e+00 nan\n",
        "1, 0.5\n-1, nan\n",
        "1;0,5\n;\n-1;nan\n",
        "label score \n1 0.5\n0 nan\n",
        "\ufeffMy score list\nScore;Note;Label\n0,5;x;TRUE\nnan;;FALSE\n",
        "bio_ref_subject_id,probe_subject_id,key,score\n007,007,x,0.5\n7,007,y,nan\n",
    ],
)
def test_read_score_file_formats(write_file, text):
    scores = read_scores(write_file(text))
    assert_array_equal(scores.values, [0.5, np.nan])
    assert scores.targets.tolist() == [True, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "empty"),
        ("1 0.5\n" * 70_000 + "\n2 0.5\n1 1\n", "line 70002: '2 0.5'"),
        ("1 0.5\n-1\n", "line 2: '-1'"),
        ("0.5 1\n", "line 1: '0.5 1'"),
        ("label,score\n1,0,5\n", "line 2: '1,0,5'"),
        ("label,score\n", "no rows"),
        ("name,score\na,1\n", "label and score"),
        ("a b 0.5\n", "trial list"),
    ],
    ids=lambda text: text[:12],
)
def test_malformed_score_file_is_rejected(write_file, text, message):
    with pytest.raises(CorpusError, match=f"scores.*{message}"):
        read_scores(write_file(text))


def test_kaldi_scores_follow_the_trial_list(write_file):
    trials = write_file("a p target\na q nontarget\nb p nontarget\n", "trials")
    scores = read_scores(write_file("b p -1\nc z 9\na p 2\na p 2\n"), trials)
    assert_array_equal(scores.values, [2, np.nan, -1])
    assert (scores.models.names, scores.probes.tolist()) == (["a", "b"], ["p", "q", "p"])
    for text, message in ("a p 1\na p 2\n", "'a p' has two scores"), ("p a 1\n", "none of"):
        with pytest.raises(CorpusError, match=message):
            read_scores(write_file(text), trials)


def test_non_mated_speaker_in_bob_scores_is_not_a_model(write_file):
    rows = [
        f"{speaker}1,{speaker},{model},0\n"
        for speaker in ("eve", "ada")
        for model in ("ada", "ben")
    ]
    scores = read_scores(
        write_file("probe_key,probe_subject_id,bio_ref_subject_id,score\n" + "".join(rows))
    )
    assert (scores.models.names, scores.models.tolist()) == (["ada", "ben"], ["ada", "ben"] * 2)
    assert summarise(scores).identification.strangers == 1


@pytest.mark.parametrize("format", ["label", "kaldi", "bob"])
def test_scores_round_trip_exactly(tmp_path, format):
    names = ["007", "Zoë, Jr"]
    values = np.array([[1 / 3, np.nan], [-np.inf, 1e-300]])
    scores = Scores.from_matrix(values, probes=["a b", "NA"], probe_speakers=names, models=names)
    trials = tmp_path / "trials" if format == "kaldi" else None
    write_scores(tmp_path / "scores", scores, format, trials=trials)
    loaded = read_scores(tmp_path / "scores", trials)
    assert_array_equal(loaded.values, values.ravel())
    assert loaded.targets.tolist() == [True, False, False, True]
    if format != "label":
        assert loaded.models.names == (names if format == "bob" else ["007", "Zoë,_Jr"])


@pytest.mark.parametrize("format", ["kaldi", "bob", "other"])
def test_unnamed_scores_require_label_format(tmp_path, format):
    with pytest.raises(CorpusError, match="label"):
        write_scores(tmp_path / "scores", Scores(np.ones(1), np.ones(1, bool)), format)


NIST_KEY = """modelid\tsegmentid\tside\ttargettype\tgender\tdata_source
1001\tabc.sph\ta\ttarget\tmale\tcmn2
1001\tabc.sph\tb\tnontarget\tmale\t
1002\tdef.flac\ta\tnontarget\tfemale\tvast
"""
NIST_OUTPUT = """modelid\tsegmentid\tside\tLLR
1002\tdef.flac\ta\t-3
1001\tabc.sph\tb\t-2
1001\tabc.sph\ta\t4.5
"""


def test_nist_output_is_matched_to_its_key_by_model_segment_and_side(write_file):
    key, output = write_file(NIST_KEY, "key.tsv"), write_file(NIST_OUTPUT)
    scores = read_scores(output, key)
    assert scores.values.tolist() == [4.5, -2, -3]
    assert scores.targets.tolist() == [True, False, False]
    assert scores.probes.tolist() == ["abc.sph", "abc.sph:b", "def.flac"]
    assert read_trials(key)[0] == Trial("1001", "abc.sph", True)
    assert read_trials(write_file("modelid segmentid\nm s\n", "list")) == [Trial("m", "s", None)]
    with pytest.raises(CorpusError, match="Pass their key"):
        read_scores(output)
    with pytest.raises(CorpusError, match="no LLR column"):
        read_scores(key, output.with_name("key.tsv"))


@pytest.mark.parametrize(
    "text",
    [
        "ada p 0.5 target\nben p -1 nontarget\n",  # WeSpeaker
        "ada p 0.5 target 21.3 20.1\nben p -1 nontarget 19.8 20.1\n",
        "ada ada p 0.5\nben ada p -1\n",  # bob's four columns
        "x ada x p 0.5\ny ben x p -1\n",  # bob's five columns
        "modelid\tsegmentid\ttargettype\tLLR\nada\tp\ttarget\t0.5\nben\tp\tnontarget\t-1\n",
    ],
)
def test_read_named_and_labeled_score_formats(write_file, text):
    scores = read_scores(write_file(text))
    assert (scores.values.tolist(), scores.targets.tolist()) == ([0.5, -1], [True, False])
    assert (scores.models.tolist(), scores.probes.tolist()) == (["ada", "ben"], ["p", "p"])


def test_numeric_label_in_fourth_column_is_not_read_as_a_bob_score(write_file):
    with pytest.raises(CorpusError, match="write target or nontarget"):
        read_scores(write_file("ada p 0.5 1\nben p -1 0\n"))


def test_bob_csv_escapes_formulas_and_round_trips(tmp_path):
    names = ["=1+1", "@ben"]
    scores = Scores.from_matrix(-np.eye(2), probes=["-a", "b"], probe_speakers=names, models=names)
    write_scores(tmp_path / "scores.csv", scores, "bob")
    assert (tmp_path / "scores.csv").read_text().splitlines()[1] == "'-a,'=1+1,'=1+1,'=1+1,-1.0"
    loaded = read_scores(tmp_path / "scores.csv")
    assert (loaded.models.names, loaded.probes.names) == (names, ["-a", "b"])
