"""From an hparams file to a tested, saved model."""
