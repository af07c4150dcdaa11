"""Faults that a user can put right. The command line prints these without a traceback."""


class SerError(Exception):
    """A fault in the input, whose message names the cause."""


class AudioError(SerError):
    """A file or an array cannot be used as audio."""


class DataError(SerError):
    """A corpus, a manifest or a split cannot be used."""


class NoLabelsError(DataError):
    """A folder or a table has no labels."""


class TooFewGroupsError(DataError):
    """There are too few speakers or recordings to split."""


class SettingsError(SerError):
    """An option, an hparams file or an output folder cannot be used."""


class ModelError(SerError):
    """A saved model or a pretrained network cannot be loaded."""


class AudioWarning(UserWarning):
    """Audio was read, but part of it is missing, or it may not be the sound that was meant."""
