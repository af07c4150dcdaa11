"""Labelling many recordings gives what labelling each one does, by every route."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from torch.nn.utils.rnn import pad_sequence

from ser_plugins import EmotionClassifier
from ser_plugins.audio import read_audio, streams
from ser_plugins.errors import AudioError
from ser_plugins.inference import batching
from ser_plugins.inference.batching import Runner
from ser_plugins.inference.workers import AHEAD, in_threads, on_cores, share_out
from tests.audio.sounds import RATE, talk


@pytest.fixture(scope="module")
def files(demo, tmp_path_factory):
    """Unequal clips, with a missing file, silence and a longer recording among them."""
    folder = tmp_path_factory.mktemp("many")
    soundfile.write(folder / "silent.wav", np.zeros(RATE), RATE)
    soundfile.write(folder / "long.wav", talk(pause=0.8)[0], RATE)
    odd = [folder / name for name in ("missing.wav", "silent.wav", "long.wav")]
    return [demo.clips[1].path, *odd, *(clip.path for clip in demo.clips[10::20])]


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("together", [1, 3])
def test_results_come_in_order_and_a_bad_file_stops_nothing(
    classifier, files, monkeypatch, together
):
    monkeypatch.setattr(EmotionClassifier, "_scored_together", together)
    monkeypatch.setattr(streams, "_LONGEST", 4 * RATE)  # long.wav becomes several passages
    first, missing, *others = classifier.predict_many(files, threshold=0.5)
    assert isinstance(missing, AudioError) and "missing.wav" in str(missing)
    for result, path in zip([first, *others], [files[0], *files[2:]], strict=True):
        alone = classifier.predict(path, threshold=0.5)
        assert (result.label, result.scores) == (alone.label, pytest.approx(alone.scores, abs=1e-4))


def test_one_path_is_not_taken_for_a_list_of_letters(classifier, files):
    with pytest.raises(AudioError, match="a list"):
        next(classifier.predict_many(str(files[0])))


def test_an_endless_supply_is_read_only_a_little_ahead():
    supply = count()
    assert list(islice(in_threads(str, supply, workers=2), 3)) == ["0", "1", "2"]
    assert next(supply) <= 3 + 2 * AHEAD


@pytest.mark.parametrize(("cores", "shares"), [(1, (1, 1)), (8, (8, 1)), (12, (6, 2))])
def test_cores_are_shared_out(cores, shares):
    assert share_out(cores) == shares


def test_workers_take_one_thread_each_and_leave_other_threads_theirs(two_threads):
    assert list(on_cores(lambda _: torch.get_num_threads(), range(4))) == [1] * 4
    with ThreadPoolExecutor() as later:
        assert (torch.get_num_threads(), later.submit(torch.get_num_threads).result()) == (2, 2)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("many", [1, 1000], ids=["processes", "threads"])
def test_the_gpus_batches_change_no_result(classifier, files, monkeypatch, batch_as_a_gpu, many):
    monkeypatch.setattr(batching, "MANY_FILES", many)
    monkeypatch.setattr(streams, "_LONGEST", 4 * RATE)  # long.wav becomes several passages
    monkeypatch.setattr(classifier.recognizer.conditioner, "segment_length", round(1.3 * RATE))
    expected = list(classifier._run_many(files, None))
    sizes = batch_as_a_gpu(seconds=3)
    for found, alone in zip(classifier._run_many(files, None), expected, strict=True):
        if isinstance(alone, AudioError):
            assert str(found) == str(alone)
        else:
            torch.testing.assert_close(found.outputs, alone.outputs, atol=1e-4, rtol=0)
            assert found.speech_seconds == alone.speech_seconds
    assert max(sizes) > 1


def test_a_batch_holds_one_keys_segments_of_like_length_within_the_budget(batch_as_a_gpu):
    batch_as_a_gpu(seconds=4)
    batches = []

    def forward(key, batch):
        batches.append((key, [len(segment) // RATE for segment in batch]))
        return [f"{key}{length}" for length in batches[-1][1]]

    def cut(item):
        return None, {key: [torch.ones(n * RATE) for n in own] for key, own in item.items()}

    items = [{"a": [1, 2], "b": [1]}, {}, {"a": [5, 1, 2], "b": [2]}]
    results = Runner(forward, "cpu").map(items, cut, lambda _, results: results)
    assert list(results) == [{k: [f"{k}{n}" for n in own] for k, own in i.items()} for i in items]
    assert batches == [("a", [5]), ("a", [2, 2]), ("a", [1, 1]), ("b", [2, 1])]


def read_whole(path):
    try:
        return None, {"whole": [torch.tensor(read_audio(Path(path)))]}
    except AudioError as error:
        return str(error), {}


@pytest.fixture
def read(monkeypatch, batch_as_a_gpu):
    """The lengths that reading processes find, or their faults, one recording at a time."""
    monkeypatch.setattr(batching, "MANY_FILES", 1)
    batch_as_a_gpu(seconds=1)
    runner = Runner(lambda _, batch: list(map(len, batch)), "cpu")
    return lambda paths: runner.map(paths, read_whole, lambda fault, own: fault or own["whole"][0])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_no_reading_process_outlives_its_call(files, read):
    others = set(multiprocessing.active_children())
    length, fault = read([files[0], Path("gone.wav")])
    assert length > RATE and fault == "gone.wav: no such file"
    assert set(multiprocessing.active_children()) <= others


@pytest.mark.filterwarnings("ignore:.*fork")
def test_calls_that_overlap_or_break_off_keep_their_own_files(files, read):
    paths = 5 * files[4:]
    lengths = list(read(paths))
    assert len(set(lengths)) > 1
    both = zip(read(paths), read(paths[::-1]), strict=True)
    assert list(both) == list(zip(lengths, lengths[::-1], strict=True))
    next(read(paths[::-1]))
    assert list(read(paths)) == lengths


def test_batches_run_without_the_tf32_that_speechbrain_allows(classifier, demo, batch_as_a_gpu):
    matmul, allowed = torch.backends.cuda.matmul, []
    matmul.allow_tf32 = True  # as importing SpeechBrain has left it
    network = classifier.recognizer
    batch_as_a_gpu(seconds=3)
    with network.register_forward_pre_hook(lambda *_: allowed.append(matmul.allow_tf32)):
        classifier.predict(demo.clips[0].path)
    assert (allowed, matmul.allow_tf32) == ([False], True)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), (None, 0.03)])
def test_cuda_and_cpu_agree(run, files, monkeypatch, precision, tolerance):
    monkeypatch.setattr(batching, "MANY_FILES", 2)  # files go through processes, and tensors do not
    cpu = EmotionClassifier.from_hparams(run.model, run_opts={"device": "cpu"})
    options = {"precision": precision} if precision else {}
    gpu = EmotionClassifier.from_hparams(run.model, run_opts={"device": "cuda:0"} | options)
    spoken = files[3:]
    clips = [gpu.load_audio(path) for path in spoken]
    lengths = torch.tensor([len(clip) for clip in clips]) / max(map(len, clips))

    def table(predictions):
        return torch.tensor([list(prediction.scores.values()) for prediction in predictions])

    expected = table(cpu.predict_many(spoken))
    batch = gpu.classify_batch(pad_sequence(clips, batch_first=True), lengths)[0]
    for found in (table(gpu.predict_many(spoken)), table(map(gpu.predict, spoken)), batch.exp()):
        torch.testing.assert_close(found.cpu(), expected, atol=tolerance, rtol=0)
    enrolled = (
        table(model.predict_many(spoken, voice=model.enroll(spoken))) for model in (cpu, gpu)
    )
    torch.testing.assert_close(*enrolled, atol=tolerance, rtol=0)
