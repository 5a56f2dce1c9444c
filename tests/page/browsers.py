"""One tab of Chromium or of Firefox, driven by real pointer and key events.

Playwright drives Chromium. It cannot drive Debian's Firefox, which speaks WebDriver BiDi itself.
"""

import json
import re
import subprocess
import time
from contextlib import contextmanager
from itertools import count

PATIENCE = 60  # seconds
WIDE, NARROW = (1280, 800), (390, 720)
READY = "!$('[aria-busy=true]')"
# What a test's JavaScript may use.
HELPERS = """
const $ = (selector) => document.querySelector(selector);
const $$ = (selector) => [...document.querySelectorAll(selector)];
const box = (selector) => $(selector).getBoundingClientRect().toJSON();
const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
"""


class Tab:
    """A browser supplies go, reload, back, resize, point, press, evaluate and faults."""

    def js(self, expression):
        """Its value, once the page has been painted."""
        script = f"{HELPERS} await painted(); return JSON.stringify((await ({expression})) ?? null)"
        return json.loads(self.evaluate(f"(async () => {{ {script} }})()"))

    def until(self, expression):
        deadline = time.monotonic() + PATIENCE
        while not self.js(f"Boolean({expression})"):
            assert time.monotonic() < deadline, expression

    def texts(self, selector):
        return self.js(f"$$({selector!r}).map((each) => each.textContent.trim())")

    def text(self, selector):
        return self.js(f"$({selector!r}).textContent.trim()")

    def box(self, selector):
        return self.js(f"box({selector!r})")

    def is_in_sight(self, selector):
        """Whether its middle is on the screen, with nothing over it."""
        x, y = middle(self.box(selector))
        return self.js(f"$({selector!r}).contains(document.elementFromPoint({x}, {y}))")

    def click(self, selector, *, touch=False):
        self.js(f"$({selector!r}).scrollIntoView({{ block: 'center' }})")
        self.point(*middle(self.box(selector)), touch=touch)

    def focus(self, selector):
        self.js(f"$({selector!r}).focus()")

    def keys(self, *keys):
        for key in keys:
            self.press(key)


def middle(box):
    return round(box["x"] + box["width"] / 2), round(box["y"] + box["height"] / 2)


class Chromium(Tab):
    def __init__(self, page):
        self.page, self.faults = page, []
        self.go, self.reload, self.back = page.goto, page.reload, page.go_back
        self.press, self.evaluate = page.keyboard.press, page.evaluate
        page.on("console", lambda message: self.faults.append(message.text))
        page.on("pageerror", self.faults.append)
        page.on("request", lambda asked: asked.is_navigation_request() or self.faults.append(asked))

    def resize(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})

    def point(self, x, y, *, touch):
        self.page.touchscreen.tap(x, y) if touch else self.page.mouse.click(x, y, delay=30)


@contextmanager
def chromium(program, _folder):
    """In a light system theme."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, timeout=1000 * PATIENCE)
        context = browser.new_context(offline=True, has_touch=True)
        context.set_default_timeout(1000 * PATIENCE)
        yield Chromium(context.new_page())


KEYS = {"Tab": 4, "Enter": 7, "Escape": 12, "ArrowUp": 19, "ArrowRight": 20, "ArrowDown": 21}
FIRST_KEY = 0xE000  # WebDriver's keys are characters from here


class Firefox(Tab):
    def __init__(self, socket):
        self.socket, self.numbers, self.faults = socket, count(), []
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded"])
        self.tab = self.send("browsingContext.create", type="tab")["context"]

    def send(self, method, **parameters):
        number = next(self.numbers)
        self.socket.send(json.dumps({"id": number, "method": method, "params": parameters}))
        while (reply := json.loads(self.socket.recv(PATIENCE))).get("id") != number:
            self.faults.append(reply["params"]["text"])
        assert reply["type"] == "success", reply
        return reply["result"]

    def go(self, url):
        self.send("browsingContext.navigate", context=self.tab, url=url, wait="complete")

    def reload(self):
        self.send("browsingContext.reload", context=self.tab, wait="complete")

    def back(self):
        self.send("browsingContext.traverseHistory", context=self.tab, delta=-1)

    def resize(self, width, height):
        size = {"width": width, "height": height}
        self.send("browsingContext.setViewport", context=self.tab, viewport=size)

    def evaluate(self, expression):
        where = {"target": {"context": self.tab}, "awaitPromise": True}
        reply = self.send("script.evaluate", expression=expression, **where)
        assert reply["type"] == "success", reply["exceptionDetails"]["text"]
        return reply["result"]["value"]

    def act(self, **source):
        self.send("input.performActions", context=self.tab, actions=[source])

    def point(self, x, y, *, touch):
        kind = "touch" if touch else "mouse"
        actions = [
            {"type": "pointerMove", "x": x, "y": y},
            {"type": "pointerDown", "button": 0},
            {"type": "pause", "duration": 30},
            {"type": "pointerUp", "button": 0},
        ]
        self.act(type="pointer", id=kind, parameters={"pointerType": kind}, actions=actions)

    def press(self, key):
        value = chr(FIRST_KEY + KEYS[key]) if key in KEYS else key
        actions = [{"type": each, "value": value} for each in ("keyDown", "keyUp")]
        self.act(type="key", id="keyboard", actions=actions)


@contextmanager
def firefox(program, folder):
    """In a dark system theme."""
    from websockets.sync.client import connect

    preferences = {
        "layout.css.prefers-color-scheme.content-override": 0,
        "network.dns.disabled": True,  # it has no business with any other machine
    }
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in preferences.items())
    (folder / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--profile", folder, "--remote-debugging-port", "0"]
    log = folder / "log"
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as process,
    ):
        try:
            deadline = time.monotonic() + PATIENCE
            while not (found := re.search(r"BiDi listening on (\S+)\n", log.read_text())):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
            with connect(f"{found[1]}/session", proxy=None, max_size=None) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()
