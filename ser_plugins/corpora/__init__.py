"""Corpora, manifests and speaker splits. Importing this package does not import torch."""

from ser_plugins.corpora.corpus import Corpus, NamedFiles
from ser_plugins.corpora.crema_d import CremaD
from ser_plugins.corpora.demo import Demo
from ser_plugins.corpora.emodb import EmoDB
from ser_plugins.corpora.esd import ESD
from ser_plugins.corpora.folders import LabelFolders
from ser_plugins.corpora.folds import Protocol, make_folds
from ser_plugins.corpora.iemocap import IEMOCAP
from ser_plugins.corpora.inspection import Inspection, inspect_dataset, print_inspection
from ser_plugins.corpora.loading import load_dataset
from ser_plugins.corpora.manifest import read_unlabelled
from ser_plugins.corpora.meld import MELD
from ser_plugins.corpora.msp_podcast import MSPPodcast
from ser_plugins.corpora.nemo import NEMO
from ser_plugins.corpora.options import DataOptions
from ser_plugins.corpora.ravdess import RAVDESS
from ser_plugins.corpora.records import LABEL, Clip, Dataset, Fault, Fold, LeftOut
from ser_plugins.corpora.savee import SAVEE
from ser_plugins.corpora.tess import TESS

__all__ = [
    "ESD",
    "IEMOCAP",
    "LABEL",
    "MELD",
    "NEMO",
    "RAVDESS",
    "SAVEE",
    "TESS",
    "Clip",
    "Corpus",
    "CremaD",
    "DataOptions",
    "Dataset",
    "Demo",
    "EmoDB",
    "Fault",
    "Fold",
    "Inspection",
    "LabelFolders",
    "LeftOut",
    "MSPPodcast",
    "NamedFiles",
    "Protocol",
    "inspect_dataset",
    "load_dataset",
    "make_folds",
    "print_inspection",
    "read_unlabelled",
]
