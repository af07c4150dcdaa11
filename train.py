"""Train a model: python train.py hparams/cross_fusion.yaml [--data_folder DIR] [--help]"""

import sys

from ser_plugins.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
