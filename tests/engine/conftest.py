import sys
from pathlib import Path

import pytest

from flopline.capture.exact import unavailable

sys.path.insert(0, str(Path(__file__).parent))


@pytest.fixture(autouse=True, scope="package")
def _needs_exact_engine():
    if cause := unavailable():
        pytest.skip(f"the exact engine cannot run: {cause}")
