"""The warning filters of pyproject.toml, under which these tests themselves run."""

import warnings

import av
import pytest

DEPRECATIONS = [
    DeprecationWarning("old"),
    PendingDeprecationWarning("old"),
    FutureWarning("old"),
    UserWarning("This is old.\nDeprecated since 1.0."),
]


@pytest.mark.parametrize("warning", DEPRECATIONS)
@pytest.mark.parametrize("caller", ["ser_plugins.audio.files", "recipes.benchmark", __name__])
def test_a_deprecated_call_of_ours_is_an_error(warning, caller):
    with pytest.raises(type(warning)):
        warnings.warn_explicit(warning, None, "caller.py", 1, caller)


@pytest.mark.parametrize("warning", DEPRECATIONS)
def test_a_librarys_own_deprecated_call_is_only_shown(warning):
    with warnings.catch_warnings(record=True) as shown:
        warnings.warn_explicit(warning, None, "core.py", 1, "speechbrain.core")
    assert [record.message for record in shown] == [warning]


def test_an_option_that_ffmpeg_ignores_is_an_error(demo):
    with pytest.raises(av.error.UnusedOptionWarning):
        av.open(demo.clips[0].path, container_options={"no_such_option": "1"})
