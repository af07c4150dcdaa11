import pytest

from ser_plugins.errors import ModelError
from ser_plugins.inference.location import read_about


@pytest.mark.parametrize(
    "content", [b"", b'{"about": {', b"\xff\xff\xff", b"[]", b"{}", b'{"about": null}']
)
def test_a_damaged_description_is_named(content, tmp_path):
    (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(ModelError, match=r"model\.json"):
        read_about(tmp_path)
