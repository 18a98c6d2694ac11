import pytest
from language_models import make_folder


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """A folder that no test changes, and its model in transformers."""
    folder = tmp_path_factory.mktemp("llama")
    return folder, make_folder(folder)
