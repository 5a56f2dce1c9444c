import shutil

import pytest
from page.browsers import READY, WIDE, chromium, firefox

from flopline.api.results import Result
from flopline.profile.model import Profile

BROWSERS = {"chromium": (chromium, "playwright"), "firefox-esr": (firefox, "websockets")}


@pytest.fixture(scope="module", params=BROWSERS)
def tab(request, tmp_path_factory):
    launch, driver = BROWSERS[request.param]
    pytest.importorskip(driver)
    if not (program := shutil.which(request.param)):
        pytest.skip(f"{request.param} is not installed")
    with launch(program, tmp_path_factory.mktemp("browser")) as launched:
        yield launched


@pytest.fixture
def view(tab, tmp_path):
    """Opens a profile or a file by `file://`. The test fails if the page errs or loads more."""

    def open_page(subject, size=WIDE, at=""):
        if isinstance(subject, Profile):
            Result(subject).save(tmp_path / "report.html")
            subject = tmp_path / "report.html"
        tab.go("about:blank")
        tab.resize(*size)
        tab.go(subject.as_uri() + at)
        tab.until(READY)
        return tab

    tab.faults.clear()
    yield open_page
    assert tab.faults == []
