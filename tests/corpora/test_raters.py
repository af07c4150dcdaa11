"""Ratings and votes, from tables and from the public corpora's own files."""

import pickle

import pytest
from rich.console import Console

from ser_plugins.corpora import DataOptions, inspect_dataset, make_folds, print_inspection
from ser_plugins.errors import DataError, SettingsError
from ser_plugins.options import validate
from tests.corpora.trees import load, noted, plant, reasons

ROW_FOR_EACH = ["a,sad,1", "a,Sadness,2", "a,calm,3", "b,calm,1", "b,sad,2", "c,calm,1", "c,calm,2"]


@pytest.fixture
def table(tmp_path):
    """Loads these lines, in which `a` to `f` are clips."""
    plant(tmp_path, *(f"{name}.wav" for name in "abcdef"))

    def table(*lines, **options):
        (tmp_path / "clips.csv").write_text("\n".join(lines), encoding="utf-8")
        return load(manifest=tmp_path / "clips.csv", **options)

    return table


def said(dataset, field):
    return {clip.path.stem: getattr(clip, field) for clip in dataset.clips}


def test_ratings_alone_with_decimal_commas_and_gaps(table):
    rows = ["a;sad;3,5;-1", "b;sad;NA;2e-1", "c;calm;;", "d;calm;1;"]
    dataset = table("path;label;Arousal;val", *rows, tasks="valence,arousal", columns="valence=val")
    assert said(dataset, "ratings") == {
        "a": {"arousal": 3.5, "valence": -1},
        "b": {"valence": 0.2},
        "d": {"arousal": 1},
    }
    assert (dataset.labels, dataset.rating_names) == ([], ["arousal", "valence"])
    assert list(reasons(dataset)) == ["c.wav"]
    assert noted(dataset, "no arousal rating for 1 of 3")
    assert set(pickle.loads(pickle.dumps(dataset.clips))) == set(dataset.clips)


def test_a_rated_clip_may_lack_its_label_and_ratings_are_read_only_as_tasks(table):
    lines = ["path,label,arousal", "a,sad,1", "b,,2", "c,calm,"]
    both = table(*lines, tasks="label,arousal")
    assert said(both, "label") == {"a": "sad", "b": "", "c": "calm"}
    assert both.labels == ["calm", "sad"]
    assert noted(both, "no label for 1 of 3")
    assert said(table(*lines), "ratings") == {"a": {}, "c": {}}


@pytest.mark.parametrize("protocol", ["holdout", "kfold", "loso"])
def test_folds_need_no_labels(table, protocol):
    rows = (f"{name},{number},s{number % 3}" for number, name in enumerate("abcdef"))
    for fold in make_folds(table("path,arousal,speaker", *rows, tasks="arousal"), protocol):
        speakers = [{c.speaker for c in part} for part in (fold.train, fold.valid, fold.test)]
        assert sorted(name for part in speakers for name in part) == ["s0", "s1", "s2"]


@pytest.mark.parametrize(
    ("lines", "columns"),
    [
        (["path,arousal", "a,1", "b,5", "a,2", "b,"], None),
        (["path,rater1_arousal,rater2_arousal", "a,1,2", "b,,5"], None),
        (["path,j1_A,J2 a,data", "a,1,\N{FULLWIDTH DIGIT TWO},9", "b,5,,9"], "arousal=*_A"),
        (["path,Ann,Bo", "a,1,2", "b,5,"], "arousal=ann+bo"),
    ],
)
def test_several_raters_ratings_are_averaged(table, lines, columns):
    dataset = table(*lines, tasks="arousal", columns=columns)
    assert said(dataset, "ratings") == {"a": {"arousal": 1.5}, "b": {"arousal": 5}}


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["1", "high", "2"], {}, r"line 3.*'high' in 'arousal' is not a finite number"),
        (["1", "-inf", ""], {}, r"line 3.*'-inf' in 'arousal' is not a finite number"),
        (["low", "high", ""], {}, "holds text, such as 'low'"),
        (["3", "3.0", ""], {}, "every rating is 3"),
        (["1", "2", "3"], {"tasks": "arousl"}, r"no arousl column.*'arousal'"),
        (["1", "2", "3"], {"tasks": "arousal,valence"}, "--tasks valence: no clip has"),
        (["1", "2", "3"], {"tasks": "label,arousal"}, "no clip has a label"),
        (["1", "2", "3"], {"columns": "arousal=x*"}, r"no arousal column \('x\*'\)"),
        (["1", "2", "3"], {"labels": "sad"}, "--labels applies only with label"),
    ],
)
def test_bad_ratings(table, cells, options, message):
    rows = map(",".join, zip("abc", cells, strict=True))
    with pytest.raises((DataError, SettingsError), match=message):
        table("path,arousal", *rows, **{"tasks": "arousal"} | options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tasks": "label,gender"}, "'gender' is no rating"),
        ({"tasks": "arousal,Arousal"}, "twice"),
        ({"columns": "arousal=A"}, "nor in --tasks"),
        ({"columns": "label=a,votes=b+c"}, "not both"),
        ({"columns": "label=a", "tasks": "arousal"}, "not among the --tasks"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(SettingsError, match=message):
        validate(DataOptions, options)


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        (["path,label,rater", *ROW_FOR_EACH], {}),
        (["path,label,who", *ROW_FOR_EACH], {"raters_votes": True}),
        (["path,rater 1,rater 2,rater 3", "a,sad,SAD,calm", "b,calm,,sad", "c,calm,calm,"], {}),
        (
            ["path,x,y,z", "a,sad,sad,calm", "b,calm,,sad", "c,calm,calm"],
            {"columns": "label=x+y+z"},
        ),
        (["path,sad,calm", "a,2,1", "b,1,1", "c,0,2"], {}),
        (["path,n_sad,n_calm", "a,2,1", "b,1,1", "c,,2"], {"columns": "votes=n_*"}),
    ],
)
def test_each_layout_of_votes(table, lines, options):
    dataset = table(*lines, **options)
    votes = {"a": {"sad": 2, "calm": 1}, "b": {"sad": 1, "calm": 1}, "c": {"calm": 2}}
    assert said(dataset, "votes") == votes
    assert said(dataset, "label") == {"a": "sad", "b": "", "c": "calm"}
    assert noted(dataset, "votes tie in 1 of 3")


def test_shares_are_votes_and_intensities_are_not(table):
    assert said(table("path,sad,calm", "a,.7,.3", "b,.1,.9"), "label") == {"a": "sad", "b": "calm"}
    with pytest.raises(DataError, match=r"no label column.*--tasks.*votes="):
        table("path,sad,calm", "a,5,2", "b,1,4")
    with pytest.raises(DataError, match="-1 in 'sad' is negative"):
        table("path,sad,calm", "a,-1,2", "b,0,4")


def test_repeated_rows_are_votes_only_without_doubt(table, caplog):
    with pytest.raises(DataError, match=r"line 4: .*line 2 another label.*--raters_votes"):
        table("path,label,who", *ROW_FOR_EACH)
    assert len(table("path,label,rater", "a,sad,1", "a,calm,2", "b,sad,1").clips) == 3
    assert "--raters_votes counts those" in caplog.text
    with pytest.raises(SettingsError, match="--raters_votes applies only"):
        table("path,label", "a,sad", "b,calm", raters_votes=True)
    with pytest.raises(DataError, match="rows differ in their speaker: 1, 2, 3"):
        table("path,label,speaker", *ROW_FOR_EACH, raters_votes=True)


def test_the_majority_is_found_after_merging_and_before_choosing(table):
    lines = ["path,sad,calm,neutral", "a,3,2,2", "b,2,1,0", "c,1,1,0"]
    merged = table(*lines, merge_labels="calm=neutral")
    assert said(merged, "label") == {"a": "neutral", "b": "sad", "c": ""}
    chosen = table(*lines, labels="sad,neutral")
    assert said(chosen, "votes") == {"a": {"sad": 3, "neutral": 2}, "b": {"sad": 2}}
    assert noted(chosen, "never a majority, and so are no class: 1")


def test_ratings_of_several_sources_get_a_note(table, tmp_path):
    assert not noted(table("path,arousal", "a,1", "b,2", tasks="arousal"), "one scale")
    (tmp_path / "more.csv").write_text("path,arousal\nc,70")
    dataset = load(manifest=[tmp_path / "clips.csv", tmp_path / "more.csv"], tasks="arousal")
    assert noted(dataset, "one scale")


def test_inspection_shows_the_scale_and_the_agreement(table, tmp_path):
    table("path,sad,calm,arousal", "a,3,1,-99", "b,0,4,5", tasks="label,arousal")
    options = DataOptions(manifest=tmp_path / "clips.csv", tasks="label,arousal")
    print_inspection(inspect_dataset(options), console := Console(record=True))
    text = console.export_text()
    assert "Ratings of arousal: 2 clips, -99 to 5, mean -47" in text
    assert "Votes: 2 clips, 87.5%" in text


def test_iemocap(tmp_path):
    names = [f"Ses01F_impro01_F00{number}" for number in range(3)]
    plant(tmp_path, *(f"sentences/wav/{name}.wav" for name in names))
    (labels := tmp_path / "dialog/EmoEvaluation").mkdir(parents=True)
    (labels / "Ses01F_impro01.txt").write_text(
        f"[1 - 2]\t{names[0]}\tsad\t[1.5000, 2.0000, 3.0000]\nC-E1:\tSadness;\t()\n"
        "C-E2:\tSadness; Anger;\t(calm)\nC-F1:\tAnger;\t()\nA-E3:\tval 1; act 2; dom  3;\t()\n\n"
        f"[2 - 3]\t{names[1]}\txxx\t[4.0, 4.5, 3.0]\nC-E1:\tExcited;\t()\nC-E2:\tHappiness;\t()\n\n"
        f"[3 - 4]\t{names[2]}\tfru\t[2.0, 3.0, 4.0]\nC-E1:\tFrustration;\t()\n",
        newline="\r\n",
    )
    (plain,) = load(data_folder=tmp_path).clips
    assert (plain.label, plain.votes, plain.ratings) == ("sad", {}, {})
    rated = load(data_folder=tmp_path, tasks="label,arousal,valence").clips
    assert [clip.label for clip in rated] == ["sad", "", ""]
    assert rated[0].ratings == {"valence": 1.5, "arousal": 2}
    voted = load(data_folder=tmp_path, raters_votes=True).clips
    assert [clip.votes for clip in voted] == [{"sad": 2, "angry": 1}, {"happy": 2}]
    with pytest.raises(DataError, match="only arousal, dominance, valence"):
        load(data_folder=tmp_path, tasks="activation")


def test_crema_d_takes_the_votes_on_the_voice_alone(tmp_path):
    plant(tmp_path, "AudioWAV/1001_IEO_HAP_LO.wav", "AudioWAV/1040_ITH_SAD_X.wav")
    with pytest.raises(DataError, match="ratings are missing"):
        load(data_folder=tmp_path, raters_votes=True)
    (tmp_path / "processedResults").mkdir()
    (tmp_path / "processedResults/tabulatedVotes.csv").write_text(
        '"","A","D","F","H","N","S","fileName","meanEmoResp"\n'
        '"100001",0,0,0,2,5,0,"1001_IEO_HAP_LO",40\n"100002",0,0,0,0,0,7,"1040_ITH_SAD_XX",55\n'
        '"200001",0,0,0,9,0,0,"1001_IEO_HAP_LO",80\n'
    )
    first, _ = load(data_folder=tmp_path, raters_votes=True).clips
    assert (first.label, first.votes, first.ratings) == ("neutral", {"happy": 2, "neutral": 5}, {})
    first, _ = load(data_folder=tmp_path, tasks="label,intensity").clips
    assert (first.label, first.votes, first.ratings) == ("happy", {}, {"intensity": 40})


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("EmoDetail", '"WORKER01; {}; Sad,Concerned; A:3.0; V:2.0; D:4.0;"'),
        ("EmoClass_Major", "{}"),
    ],
)
def test_msp_podcast(tmp_path, header, form):
    rows = [
        *("U,5,4,3,7,Male,Train", "X,2,3,4,Unknown,Unknown,Train"),
        *("O,1,1,1,8,Female,Development", "S,2,2,2,9,Female,Test2"),
    ]
    names = [f"MSP-PODCAST_0001_000{number}.wav" for number in range(4)]
    plant(tmp_path, *(f"Audios/{name}" for name in [*names, "MSP-PODCAST_test3_0001.wav"]))
    (labels := tmp_path / "Labels").mkdir()
    (labels / "labels_consensus.csv").write_text(
        "FileName,EmoClass,EmoAct,EmoVal,EmoDom,SpkrID,Gender,Split_Set\n"
        + "\n".join(map(",".join, zip(names, rows, strict=True)))
    )
    votes = [(1, "Sad"), (1, "Fear"), (2, "Other-Curious"), (2, "Other-Bored"), (2, "Sad")]
    lines = [f"{names[number]},{form.format(label)}" for number, label in votes]
    (labels / "labels_detailed.csv").write_text("\n".join([f"FileName,{header}", *lines]))

    dataset = load(data_folder=tmp_path)
    found = [(c.label, c.speaker, c.gender, c.split) for c in dataset.clips]
    assert found == [("surprised", "7", "male", "train"), ("sad", "9", "female", "test")]
    assert list(reasons(dataset).values()) == [
        *("its raters did not agree", "the label other is not chosen", "no label")
    ]
    rated = load(data_folder=tmp_path / "Audios", tasks="arousal,dominance").clips
    assert (rated[1].speaker, rated[1].ratings) == (None, {"arousal": 2, "dominance": 4})
    assert [clip.split for clip in rated] == ["train", "train", "valid", "test"]
    voted = load(data_folder=tmp_path, raters_votes=True, labels="sad,fearful,other").clips
    assert [c.votes for c in voted[:2]] == [{"sad": 1, "fearful": 1}, {"other": 2, "sad": 1}]
    (tmp_path / "Audios" / names[0]).unlink()
    with pytest.raises(DataError, match="audio of MSP-PODCAST_0001_0000 is missing"):
        load(data_folder=tmp_path)


def test_msp_podcast_files_in_label_folders_are_the_users_own(tmp_path):
    plant(tmp_path, "sad/MSP-PODCAST_0001_0001.wav", "calm/MSP-PODCAST_0001_0002.wav")
    assert load(data_folder=tmp_path).labels == ["calm", "sad"]
