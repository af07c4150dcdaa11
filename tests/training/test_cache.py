import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from ser_plugins.audio import read_audio
from ser_plugins.inference import batching
from ser_plugins.training.cache import FeatureCache
from ser_plugins.training.pipeline import SegmentDataset, SimilarLengths, make_loader


@pytest.fixture(autouse=True)
def empty_cache(demo, tmp_path, monkeypatch):
    monkeypatch.setenv("SER_CACHE", str(tmp_path))


@pytest.fixture
def network(hparams):
    return lambda **options: hparams(**options).call("model", labels=["a", "b"])


def filled(network, clip):
    cache = FeatureCache(network)
    cache.fill([clip], 1, "cpu", progress=False)
    return cache


def test_it_returns_what_inference_extracts(network, demo):
    model, clip = network(), demo.clips[0]
    (segment,) = model.conditioner(torch.tensor(read_audio(clip.path)))
    cached = filled(model, clip).read(clip, 0, 0)
    for name, features in model.extract(segment).items():
        torch.testing.assert_close(cached[name].frames, features.frames.half())
        torch.testing.assert_close(cached[name].statistics, features.statistics)


def test_the_same_audio_is_extracted_once_whatever_its_path_or_run(network, demo, tmp_path):
    filled(network(), demo.clips[0])
    unreadable = replace(demo.clips[0], path=tmp_path / "gone.wav")
    assert filled(network(target="mfcc", lr=1), unreadable).segment_count(unreadable, 0) == 1


def test_training_hears_degraded_views_and_testing_never_does(hparams, demo):
    cache, clip = FeatureCache(hparams().call("model", labels=demo.labels)), demo.clips[0]
    cache.fill([clip], 3, "cpu", progress=False)
    (training,), (testing,) = (
        make_loader(SegmentDataset([clip], cache, views, True), 4, views > 1, "cpu", {})
        for views in (3, 1)
    )
    assert len(training.features["wav2vec2"].statistics.unique(dim=0)) == 3
    clean = cache.read(clip, 0, 0)["wav2vec2"].statistics
    assert torch.equal(testing.features["wav2vec2"].statistics, clean[None])


def test_an_epoch_may_take_one_view_of_each_clip_and_all_of_its_segments():
    rows = [
        {"clips": clip, "view": view, "duration": 1.0}
        for clip in range(20)
        for view in range(3)
        for _ in range(1 + view)
    ]
    sampler, epochs = SimilarLengths(rows, batch_size=4), []
    for seed in range(2):
        torch.manual_seed(seed)
        sampler.shuffle(one_view=True)
        heard = Counter((rows[i]["clips"], rows[i]["view"]) for batch in sampler for i in batch)
        assert sorted(clip for clip, _ in heard) == [*range(20)]
        assert {(view, count) for (_, view), count in heard.items()} == {(0, 1), (1, 2), (2, 3)}
        epochs.append(heard)
    assert epochs[0] != epochs[1]


def test_threads_fill_it_as_one_does(network, demo, tmp_path, monkeypatch):
    def entries(threads):
        monkeypatch.setenv("SER_CACHE", str(folder := tmp_path / str(threads)))
        torch.set_num_threads(threads)
        FeatureCache(model).fill(demo.clips[:6], 2, "cpu", progress=False)
        assert torch.get_num_threads() == threads
        return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*.safetensors")}

    model, before = network(), torch.get_num_threads()
    try:
        assert len(alone := entries(1)) == 6 * 2 * len(model.extractors())
        assert entries(3) == alone
    finally:
        torch.set_num_threads(before)


def test_a_gpus_batches_fill_it_as_single_segments_do(
    network, demo, tmp_path, monkeypatch, batch_as_a_gpu
):
    model, clips = network(), demo.clips[:50:10]
    model.conditioner.segment_length = 16_000
    alone = FeatureCache(model)
    alone.fill(clips, 1, "cpu", progress=False)
    monkeypatch.setenv("SER_CACHE", str(tmp_path / "batched"))
    batched = filled(model, clips[0])
    next(batched.folders["mfcc"].glob("*.safetensors")).unlink()  # so that it lacks one level
    sizes = batch_as_a_gpu(seconds=4)
    FeatureCache(model).fill(clips, 1, "cpu", progress=False)
    assert max(sizes) > 2
    for clip in clips:
        for segment in range(alone.segment_count(clip, 0)):
            for name, features in alone.read(clip, 0, segment).items():
                found = batched.read(clip, 0, segment)[name]
                torch.testing.assert_close(vars(found), vars(features), atol=2e-3, rtol=2e-3)


def test_jobs_that_fill_it_at_once_share_the_work(network, demo, monkeypatch):
    model, written, write = network(), [], FeatureCache._write

    def with_another_job_meanwhile(cache, path, segments):
        write(cache, path, segments)
        written.append(path)
        if len(written) == len(cache.folders):
            FeatureCache(model).fill(demo.clips[:8], 1, "cpu", progress=False)

    monkeypatch.setattr(FeatureCache, "_write", with_another_job_meanwhile)
    monkeypatch.setattr(batching, "on_cores", map)
    FeatureCache(model).fill(demo.clips[:8], 1, "cpu", progress=False)
    assert len(written) == len(set(written)) == 8 * len(model.extractors())


def test_keys_follow_settings_and_weights(network):
    def changed(other):
        return {name for name, folder in FeatureCache(other).folders.items() if folder != old[name]}

    old = FeatureCache(network()).folders
    assert changed(network(encoder_layers=4)) == changed(network(frame_layers=1)) == {"wav2vec2"}
    retrained = network()
    next(retrained.extractors()["wav2vec2"].parameters()).add_(1)
    assert changed(retrained) == {"wav2vec2"}
    untrimmed = network(conditioner="!new:ser_plugins.audio.conditioning.Conditioner [null]")
    assert changed(untrimmed) == {"mfcc", "spectrogram", "wav2vec2"}


def test_a_killed_writer_leaves_no_entry(network, demo, tmp_path, monkeypatch):
    def die_midway(tensors, path, metadata):
        path.write_text("half")
        raise KeyboardInterrupt

    model, clip = network(), demo.clips[0]
    with monkeypatch.context() as patch:
        patch.setattr("ser_plugins.levels.weights.save_file", die_midway)
        with pytest.raises(KeyboardInterrupt):
            filled(model, clip)
    assert list(tmp_path.rglob("*.safetensors")) == []
    (draft := next(tmp_path.glob("features/*/")) / ".partial-0123abcd").mkdir()
    filled(model, clip)
    assert not draft.exists()


def test_a_damaged_entry_is_computed_again(network, demo, tmp_path):
    model, clip = network(), demo.clips[0]
    entry = next(filled(model, clip).folders["mfcc"].glob("*.safetensors"))
    whole = entry.read_bytes()
    payload = 8 + int.from_bytes(whole[:8], "little")
    for damaged in (
        b"",
        whole[:-10],
        whole[:payload].ljust(len(whole), b"\0"),
        whole[:-99] + bytes([whole[-99] ^ 1]) + whole[-98:],
        whole.replace(b'"F16"', b'"I16"', 1),
        whole.replace(b"0.frames", b"1.frames", 1),
    ):
        entry.write_bytes(damaged)
        filled(model, clip)
        assert entry.read_bytes() == whole != damaged


def test_an_entry_that_another_job_holds_open_on_windows_is_used(network, demo, monkeypatch):
    def replace(draft, destination):
        if not destination.exists():
            shutil.copy(draft, destination)  # the other job came first
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(Path, "replace", replace)
    monkeypatch.setattr("ser_plugins.storage.RETRY_SECONDS", ())
    model, clip = network(), demo.clips[0]
    cache = filled(model, clip)
    assert cache.read(clip, 0, 0).keys() == model.extractors().keys()
    next(cache.folders["mfcc"].glob("*.safetensors")).write_text("damaged")
    with pytest.raises(PermissionError):
        filled(model, clip)
