import pytest

pytest.importorskip("capstone", reason="Capstone is not installed")
