import signal

import pytest
from support import check_sums

from flopline.capture.exact.inprocess import Counter
from flopline.profile import store


def pytest_configure():
    """`nohup` and a shell's `&` ignore signals, and the programs under test would inherit that."""
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:  # Python's own choice
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    """Keeps every test, and every program that it starts, out of the user's cache folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder := tmp_path_factory.mktemp("cache")))
        patch.setenv("FLOPLINE_CEILINGS", "cached")  # measuring them takes seconds
        # Under a test's limit on file size, Python would leave bytecode that is cut short.
        patch.setenv("PYTHONDONTWRITEBYTECODE", "1")
        yield folder / "flopline"


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """A cache folder that no other test has used."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "flopline"


@pytest.fixture(autouse=True)
def every_profile_adds_up(request, session_cache, monkeypatch):
    """Checks the profiles that a test's commands leave in the cache, and those of `count()`."""
    profiles, profile_of = [], Counter.profile

    def noted(counter):
        profiles.append(profile_of(counter))
        return profiles[-1]

    monkeypatch.setattr(Counter, "profile", noted)
    caches = [session_cache]
    if "empty_cache" in request.fixturenames:
        caches.append(request.getfixturevalue("empty_cache"))
    yield
    for path in [path for cache in caches for path in cache.glob("captures/*.flopline")]:
        try:
            profiles.append(store.load(path))
        finally:  # or a damaged one would fail every later test too
            path.unlink()
    for profile in profiles:
        check_sums(profile)
