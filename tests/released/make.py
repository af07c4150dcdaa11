"""Makes a release's archive, with that release's own code.

    mkdir old && git archive COMMIT | tar -x -C old
    PYTHONPATH=old python tests/released/make.py tests/released/VERSION.tar.xz

0.1.0 is commit 2205e3a and 0.2.0 is 046d128. Under PyAV 19, first remove `metadata_errors` from
their audio/decoding.py. The voices are synthetic, the encoders random, and all paths relative.
"""

import contextlib
import json
import re
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest.mock import patch

import soundfile
import torch
import transformers as hf
from torch.backends.cpu import get_cpu_capability

import ser_plugins
from ser_plugins.cli import main
from ser_plugins.corpora.demo import Demo
from ser_plugins.training.progress import Progress

HPARAMS = Path(ser_plugins.__file__).resolve().parent.parent / "hparams"
# The release's own hparams files, with these entries shrunk wherever they occur.
SMALL = {
    **{"epochs": 2, "batch_size": 4, "encoder_layers": 3, "fft_size": 64, "mel_bands": 40},
    **{"hidden": 2, "layers": 1, "width": 4, "heads": 2, "filters": [2, 2, 2], "components": 4},
    **{"dense": 4, "crnn_dense": 4, "crnn_width": 4},
}
FUSION = {"mel_bands": "4\n    coefficients: 4", "channels": "[2, 2]\n    bins: 16"}
MEMBERS = ["cross_fusion_fast", "expert1_cnn", "expert2_gru", "expert3_crnn"]


def write_audio():
    """Clips that hold over a second of speech, and that `find_speech` leaves whole."""

    def write(path, name):
        samples, rate = soundfile.read(demo / f"synthetic_{name}.wav")
        soundfile.write(path, samples / 32, rate)  # quiet audio compresses well

    demo, rows = Demo().fetch(), ["path,label,speaker,gender"]
    Path("clips").mkdir()
    for speaker in ("f1", "f3", "f4", "m1"):
        for label in ("angry", "happy", "neutral"):
            write(path := f"clips/{speaker}_{label}.flac", f"{speaker}_{label}_1")
            rows.append(f"{path},{label},{speaker},{speaker[0]}")
    Path("clips.csv").write_text("\n".join(rows))
    write("unseen.flac", "m2_angry_1")


def write_encoders():
    torch.manual_seed(0)
    wav2vec2 = hf.Wav2Vec2Config(
        **{"hidden_size": 8, "num_hidden_layers": 3, "num_attention_heads": 2},
        **{"intermediate_size": 8, "conv_dim": [4] * 7, "initializer_range": 0.3},
        **{"num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2},
    )
    hf.Wav2Vec2Model(wav2vec2).save_pretrained("wav2vec2")
    hf.Wav2Vec2FeatureExtractor().save_pretrained("wav2vec2")
    sizes = {"layers": 3, "attention_heads": 2, "ffn_dim": 8}
    whisper = hf.WhisperConfig(
        **{f"{part}_{key}": size for part in ("encoder", "decoder") for key, size in sizes.items()},
        **{"d_model": 8, "num_mel_bins": 16, "max_source_positions": 200, "init_std": 0.3},
        **{"vocab_size": 4, "max_target_positions": 4, "pad_token_id": 0},
    )
    hf.WhisperModel(whisper).save_pretrained("whisper")


def ser(*arguments):
    try:
        main(list(arguments))
    except SystemExit as stop:
        assert not stop.code, stop.code


def train(name, folder, *options):
    text = (HPARAMS / f"{name}.yaml").read_text()
    if "fusion" in name:
        options += ("--encoder", "whisper" if "fast" in name else "wav2vec2")
    for key, value in (SMALL | FUSION if "fusion" in name else SMALL).items():
        text = re.sub(rf"^( *{key}): [\d\[].*", rf"\1: {value}", text, flags=re.MULTILINE)
    (hparams := Path(f"{name}.yaml")).write_text(text)
    ser("train", str(hparams), "--manifest", "clips.csv", "--output_folder", folder, *options)
    hparams.unlink()


def train_until_first_epoch(name, folder):
    def save_and_stop(progress, *arguments):
        save(progress, *arguments)
        if progress.epoch == 1:
            sys.exit()

    save = Progress.save
    with patch.object(Progress, "save", save_and_stop):
        train(name, folder)


def answers(model):
    result = model.predict("unseen.flac")
    members = {name: member.scores for name, member in result.members.items()}
    return {"scores": result.scores, "members": members}


def make():
    write_audio()
    write_encoders()
    for name in ["cross_fusion", *MEMBERS]:
        train(name, name)
    train("cross_fusion", "fine_tuned", "--probe", "none", "--freeze", "false")
    train_until_first_epoch("cross_fusion", "stopped")
    train("ensemble", "ensemble", "--members", "fine_tuned", *MEMBERS)
    load = ser_plugins.EmotionClassifier.from_hparams
    expected = {name: answers(load(f"{name}/model")) for name in ("cross_fusion", "ensemble")}
    if (HPARAMS.parent / "ser_plugins/exporting").exists():  # 0.1.0 had no exports
        from ser_plugins.inference.loading import open_model

        ser("export", "--model", "cross_fusion/model", "--output", "model.onnx")
        expected["model.onnx"] = answers(open_model("model.onnx"))
    expected["platform"] = [torch.__version__, hf.__version__, get_cpu_capability()]
    Path("expected.json").write_text(json.dumps(expected, indent=2))
    for path in [*Path().rglob("log.txt"), *Path().rglob("report.html")]:  # nothing reads them
        path.unlink()
    for path in Path().rglob("predictions.csv"):
        path.write_bytes(path.read_bytes().replace(f"{Path.cwd()}/".encode(), b""))


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    with tarfile.open(sys.argv[1], "w:xz") as archive, contextlib.chdir(work := tempfile.mkdtemp()):
        make()
        archive.add(".", filter=anonymous)
    shutil.rmtree(work)
