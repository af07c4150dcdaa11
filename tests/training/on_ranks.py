"""What `torchrun` starts in the tests: it trains each run of a JSON list of [hparams, options]."""

import json
import os
import sys

import torch

from ser_plugins.levels import Level, Mfcc
from ser_plugins.training import experiment
from ser_plugins.training.hparams import Hparams


class Normed(Level):
    def __init__(self):
        super().__init__(Mfcc(), width=40)
        self.norm = torch.nn.BatchNorm1d(40)
        self.register_buffer("written_by", torch.tensor(-1))
        self.stepped = False

    def forward(self, features):
        rank = int(os.environ["RANK"])
        if self.training and self.stepped:
            assert self.written_by == rank, "buffers were sent between two steps"
        self.written_by.fill_(rank)
        self.stepped = self.training
        return features.with_frames(self.norm(features.frames.mT).mT)


for source, options in json.loads(sys.argv[1]):
    options["output_folder"] += f"/rank-{os.environ['RANK']}"  # to show which of them writes
    experiment.train(Hparams(source, options))
