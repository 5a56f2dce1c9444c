"""Whether the engine ran to the end. A program that has left it runs natively, and so proves
nothing about the engine's cost or its transparency."""

import json
import sys
from pathlib import Path


def uncounted(path):
    """What the JSON summary at `path` says ran without the engine, as sentences."""
    if not Path(path).exists():
        return ["flopline wrote no summary."]
    summary = json.loads(Path(path).read_text())
    if summary["engine"] != "exact":
        return [f"The {summary['engine']} engine was used."]
    return [each["message"] for each in summary["findings"] if each["id"] == "uncounted"]


def require_complete(path):
    if reasons := uncounted(path):
        sys.exit(f"There is no figure, because the count is incomplete. {' '.join(reasons)}")
