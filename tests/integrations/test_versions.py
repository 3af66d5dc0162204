import pickle

import pytest

from lmfe_heal import Error
from lmfe_heal.integrations import versions
from lmfe_heal.integrations.versions import EngineVersionError, require_version


@pytest.mark.parametrize("found", ["0.3.2", "0.3.10", "0.3.5+cu128.torch2.7", "0.3.6.dev4", "0.3.9rc1"])
def test_builds_within_the_range_pass_and_others_do_not(found, monkeypatch):
    monkeypatch.setattr(versions.metadata, "version", lambda _: found)
    require_version("engine", ">=0.3.2,<0.4")
    with pytest.raises(EngineVersionError):
        require_version("engine", ">=0.4")


def test_the_error_names_both_versions():
    with pytest.raises(Error, match=f"found pytest {pytest.__version__}.*supports <1") as caught:
        require_version("pytest", "<1")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.distribution, copy.found, copy.supported) == ("pytest", pytest.__version__, "<1")
    assert str(copy) == str(caught.value)


def test_a_missing_engine_is_an_import_error():
    with pytest.raises(ImportError, match="lmfe-heal-no-such-engine is not installed") as caught:
        require_version("lmfe-heal-no-such-engine", ">=1")
    assert caught.value.found is None
