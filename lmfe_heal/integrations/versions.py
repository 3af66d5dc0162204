"""Refusing a version of an engine that its adapter was not written for."""

from importlib import metadata

from packaging.specifiers import SpecifierSet

from lmfe_heal.errors import Error

__all__ = ["EngineVersionError"]


class EngineVersionError(Error, ImportError):
    """An engine is not installed, or not in a version that its adapter supports."""

    def __init__(self, distribution: str, *, found: str | None, supported: str) -> None:
        state = f"{distribution} is not installed" if found is None else f"found {distribution} {found}"
        super().__init__(
            f"{state}, and this adapter supports {supported}; run: pip install '{distribution}{supported}'"
        )
        self.distribution = distribution
        self.found = found
        self.supported = supported


def require_version(distribution: str, supported: str) -> None:
    """Raises unless the installed version is in `supported`, a range such as ">=0.3,<0.4"."""
    try:
        found = metadata.version(distribution)
    except metadata.PackageNotFoundError:
        raise EngineVersionError(distribution, found=None, supported=supported) from None
    if not SpecifierSet(supported).contains(found, prereleases=True):
        raise EngineVersionError(distribution, found=found, supported=supported)
