"""The HTML page of a distilgpt2 training step: its size, and how soon it responds.

Usage: python benchmarks/page.py [PROFILE]

It needs transformers, Playwright and Chromium, and fetches the model. PROFILE is made if it is
absent, and used again if it is not. The lines of transformers count as the user's, which makes
the page larger. Run it on an idle machine.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

import flopline

REPEATS = 5
MOST_BYTES, MOST_SECONDS = 5e6, 1.0
TRAINING_STEP = """\
import torch
from transformers import AutoModelForCausalLM

model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").train()
optimiser = torch.optim.AdamW(model.parameters())
tokens = torch.randint(model.config.vocab_size, (2, 128))
loss = model(tokens, labels=tokens).loss
loss.backward()
optimiser.step()
"""
# Chooses a line as soon as the page can hear of it, and waits until its explanation is painted.
FIRST_CHOICE = """
window.responded = (async () => {
  const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  await new Promise((done) => addEventListener("DOMContentLoaded", done));
  const link = document.querySelector("#lines tbody tr:nth-child(3) a");
  link.click();
  while (document.querySelector("#explanation h3")?.textContent !== link.text) await painted();
  await painted();
  return performance.now() / 1000;
})();
"""


def capture(profile: Path, folder: Path) -> None:
    (script := folder / "train.py").write_text(TRAINING_STEP)
    command = [sys.executable, "-m", "flopline", "run", "--include", "transformers"]
    subprocess.run([*command, "-o", profile, script], check=True, capture_output=True)


def seconds_to_respond(browser: Browser, path: Path) -> tuple[float, float]:
    """The wall time, and the CPU time of the page's thread, which a busy machine changes less."""
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        tools = context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})
        page.add_init_script(FIRST_CHOICE)
        page.goto(path.as_uri())
        seconds = page.evaluate("responded")
        metrics = tools.send("Performance.getMetrics")["metrics"]
        return seconds, next(each["value"] for each in metrics if each["name"] == "TaskDuration")


def main(folder: Path) -> bool:
    profile = Path(sys.argv[1]) if sys.argv[1:] else folder / "train.flopline"
    if not profile.exists():
        capture(profile, folder)
    result = flopline.load(profile)
    assert result.summary()["complete"], "the engine did not run to the end"
    result.save(page := folder / "train.html")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        times, cpu = zip(*(seconds_to_respond(browser, page) for _ in range(REPEATS)), strict=True)
    size, seconds = page.stat().st_size, statistics.median(times)
    print(f"size: {size / 1e6:.2f} MB (target: under {MOST_BYTES / 1e6:g})")
    print(
        f"from opening to a chosen line's explanation: {seconds:.2f} s, the median of "
        f"{min(times):.2f} to {max(times):.2f} (target: under {MOST_SECONDS:g})"
    )
    print(f"CPU time of the page's thread: {statistics.median(cpu):.2f} s")
    return size < MOST_BYTES and seconds < MOST_SECONDS


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(Path(scratch)))
