"""One interface to Debian's Chromium and Firefox, with their background networking off."""

import itertools
import json
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright
from websockets.sync.client import connect

from support.helpers import require_program

PHONE = {"width": 390, "height": 700}
LOCAL_SCHEMES = ("file:", "data:", "blob:", "about:")
CHROMIUM_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.normandy.enabled": False,
    "app.update.auto": False,
    "browser.safebrowsing.update.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}
FIND_OVERFLOWING = """[...document.querySelectorAll("body *:not(details:not([open]) *)")]
    .filter((node) => node.getBoundingClientRect().right > innerWidth + 1)
    .map((node) => node.id || node.className || node.tagName)"""


class Page:
    """`errors` collects script errors, dialogs and network requests."""

    def visit(self, path):
        self.goto(Path(path).resolve().as_uri())
        assert self.evaluate("innerWidth") == PHONE["width"] and self.find_overflowing() == []

    def find_overflowing(self):
        return self.evaluate(FIND_OVERFLOWING)

    def query_all(self, selector, expression="textContent"):
        nodes = f"document.querySelectorAll({json.dumps(selector)})"
        return self.evaluate(f"[...{nodes}].map((node) => node.{expression})")

    def get_text(self, selector):
        return " ".join(" ".join(self.query_all(selector)).split())

    def click(self, selector):
        self.wait_until(f"document.querySelector({json.dumps(selector)})")
        self.query_all(selector, "scrollIntoView({block: 'center'}) ?? null")
        box = self.query_all(selector, "getBoundingClientRect().toJSON()")[-1]
        self.click_at(round(box["x"] + box["width"] / 2), round(box["y"] + box["height"] / 2))

    def select_option(self, selector, value):
        menu = f"document.querySelector({json.dumps(selector)})"
        self.evaluate(f"{menu}.value = {json.dumps(value)}")
        self.evaluate(f"{menu}.dispatchEvent(new Event('change', {{bubbles: true}}))")

    def wait_until(self, condition):
        deadline = time.monotonic() + 20
        while not self.evaluate(f"Boolean({condition})"):
            assert time.monotonic() < deadline, condition
            time.sleep(0.02)

    def wait_for_audio(self, container):
        self.wait_until(f"document.querySelector('{container} audio')?.duration >= 0.4")


class Chromium(Page):
    def __init__(self, page):
        self.page, self.errors = page, []
        self.goto, self.evaluate, self.back = page.goto, page.evaluate, page.go_back
        self.click_at, self.press = page.mouse.click, page.keyboard.press
        page.on("pageerror", self.errors.append)
        page.on("dialog", lambda dialog: self.errors.append(dialog) or dialog.dismiss())
        page.on(
            "request",
            lambda request: request.url.startswith(LOCAL_SCHEMES) or self.errors.append(request),
        )

    def resize(self, width):
        self.page.set_viewport_size(PHONE | {"width": width})

    def choose_directory(self, selector, directory):
        self.page.set_input_files(selector, directory)


class Firefox(Page):
    """Through WebDriver BiDi, since Playwright drives only its own builds of Firefox."""

    KEYS = {"Tab": "\ue004", "Enter": "\ue007", "ArrowUp": "\ue013", "ArrowRight": "\ue014"}
    KEYS |= {"ArrowDown": "\ue015"}

    def __init__(self, socket):
        self.socket, self.message_ids, self.errors = socket, itertools.count(), []
        self.send("session.new", capabilities={})
        events = ["log.entryAdded", "browsingContext.userPromptOpened", "network.beforeRequestSent"]
        self.tab = self.send("browsingContext.create", type="tab")["context"]
        self.send("session.subscribe", events=events, contexts=[self.tab])
        self.resize(PHONE["width"])

    def send(self, method, **params):
        message_id = next(self.message_ids)
        self.socket.send(json.dumps({"id": message_id, "method": method, "params": params}))
        while (reply := json.loads(self.socket.recv(60))).get("id") != message_id:
            event = reply["params"]
            if not event.get("request", {}).get("url", "").startswith(LOCAL_SCHEMES):
                self.errors += [event] if event.get("level", "error") == "error" else []
        assert reply["type"] == "success", reply
        return reply["result"]

    def goto(self, url):
        self.send("browsingContext.navigate", context=self.tab, url=url, wait="complete")

    def back(self):
        self.send("browsingContext.traverseHistory", context=self.tab, delta=-1)
        self.wait_until("document.readyState == 'complete' && document.querySelector('main')")

    def resize(self, width):
        self.send(
            "browsingContext.setViewport", context=self.tab, viewport=PHONE | {"width": width}
        )

    def evaluate(self, expression):
        reply = self.send(
            "script.evaluate",
            expression=f"(async () => JSON.stringify(await ({expression}) ?? null))()",
            target={"context": self.tab},
            awaitPromise=True,
        )
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])

    def _perform_actions(self, kind, *actions):
        source = {"type": kind, "id": kind, "actions": actions}
        self.send("input.performActions", context=self.tab, actions=[source])

    def click_at(self, x, y):
        presses = ({"type": f"pointer{direction}", "button": 0} for direction in ("Down", "Up"))
        self._perform_actions("pointer", {"type": "pointerMove", "x": x, "y": y}, *presses)

    def press(self, key):
        self._perform_actions(
            "key",
            *({"type": f"key{direction}", "value": self.KEYS[key]} for direction in ("Down", "Up")),
        )


@contextmanager
def open_chromium():
    require_program(program := shutil.which("chromium"), "Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=CHROMIUM_ARGUMENTS)
        yield Chromium(browser.new_context(viewport=PHONE).new_page())


@contextmanager
def open_firefox():
    require_program(program := shutil.which("firefox-esr"), "Firefox")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        settings = (
            f"user_pref({json.dumps(pair)[1:-1]});\n" for pair in FIREFOX_PREFERENCES.items()
        )
        Path(profile, "user.js").write_text("".join(settings))
        log = Path(profile, "log")
        options = ["--headless", "--no-remote", "--remote-debugging-port=0", "--profile", profile]
        with log.open("w") as output:
            process = subprocess.Popen([program, *options], stdout=output, stderr=output)
        try:
            while not (address := re.search(r"listening on (ws://\S+)\n", log.read_text())):
                assert process.poll() is None, log.read_text()
                time.sleep(0.05)
            with connect(f"{address[1]}/session", max_size=None, proxy=None) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()
            process.wait()
