"""One HyperPyYAML file per model. Installed as `ser_plugins.hparams`."""
