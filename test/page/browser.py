"""Drives a headless Chromium through the DevTools protocol, over a pipe. It needs no driver and no socket."""

import base64
import json
import os
import select
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --remote-debugging-pipe"
).split()
PATIENCE_SECONDS = 300


def find_chromium() -> str | None:
    return shutil.which(os.environ.get("CHROMIUM", "chromium")) or shutil.which("chromium-browser")


class Browser:
    def __init__(self, process: "subprocess.Popen[bytes]", log: Path) -> None:
        assert process.stdin and process.stdout
        self.commands, self.replies = process.stdin, process.stdout.fileno()
        self.log = log
        self.unread = b""
        self.count = 0
        self.session: dict[str, str] = {}
        self.events: list[dict[str, Any]] = []
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Page.setLifecycleEventsEnabled", enabled=True)
        self.call("Emulation.setDeviceMetricsOverride", width=1366, height=768, deviceScaleFactor=1, mobile=False)

    def receive(self) -> dict[str, Any]:
        while b"\0" not in self.unread:
            is_ready = select.select([self.replies], [], [], PATIENCE_SECONDS)[0]
            if not is_ready or not (chunk := os.read(self.replies, 1 << 20)):
                raise RuntimeError(f"the browser has stopped answering:\n{self.log.read_text()[-2000:]}")
            self.unread += chunk
        text, self.unread = self.unread.split(b"\0", 1)
        message: dict[str, Any] = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method: str, **params: Any) -> Any:
        self.count += 1
        self.commands.write(json.dumps({"id": self.count, "method": method, "params": params, **self.session}).encode())
        self.commands.write(b"\0")
        self.commands.flush()
        while (reply := self.receive()).get("id") != self.count:
            pass
        if "error" in reply:
            raise RuntimeError(f"{method}: {reply['error']}")
        return reply["result"]

    def open(self, page: Path) -> None:
        self.events = []
        loader = self.call("Page.navigate", url=page.resolve().as_uri())["loaderId"]
        # The page before may report its own loading this late.
        while not any((e["name"], e["loaderId"]) == ("load", loader) for e in self.seen("Page.lifecycleEvent")):
            self.receive()
        self.settle()

    def seen(self, method: str) -> list[Any]:
        """The parameters of each such event since the page was opened."""
        return [event["params"] for event in self.events if event["method"] == method]

    def evaluate(self, script: str) -> Any:
        reply = self.call("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        if "exceptionDetails" in reply:
            raise RuntimeError(f"{script}: {reply['exceptionDetails']}")
        return reply["result"].get("value")

    def settle(self) -> None:
        """Waits until a whole frame has been drawn, with the events of scrolling and resizing that it brings."""
        self.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def point(self, selector: str, text: str = "", x: float = 20, y: float = 6) -> dict[str, float]:
        """Moves the mouse into the first such element that holds the text, so far from its corner."""
        box = self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})]"
            f".find((e) => e.textContent.includes({json.dumps(text)})).getBoundingClientRect().toJSON()"
        )
        at = {"x": box["x"] + min(x, box["width"] - 1), "y": box["y"] + y}
        self.call("Input.dispatchMouseEvent", type="mouseMoved", **at)
        return at

    @contextmanager
    def pressing(self, selector: str, text: str = "", x: float = 20) -> Iterator[None]:
        at = self.point(selector, text, x)
        self.call("Input.dispatchMouseEvent", type="mousePressed", button="left", clickCount=1, **at)
        yield
        self.call("Input.dispatchMouseEvent", type="mouseReleased", button="left", clickCount=1, **at)
        self.settle()

    def click(self, selector: str, text: str = "", x: float = 20) -> None:
        with self.pressing(selector, text, x):
            pass

    def type(self, text: str) -> None:
        self.call("Input.insertText", text=text)
        self.settle()

    def scroll(self, selector: str, pixels: float) -> None:
        self.evaluate(f"document.querySelector({json.dumps(selector)}).scrollTop += {pixels}")
        self.settle()

    def texts(self, selector: str) -> list[str]:
        return list(self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map((e) => e.textContent)"))

    def prefer(self, scheme: str) -> None:
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.settle()

    def screenshot(self) -> bytes:
        return base64.b64decode(self.call("Page.captureScreenshot", format="png")["data"])


@contextmanager
def browser(chromium: str) -> Iterator[Browser]:
    # Chromium makes a socket in TMPDIR, whose path must be short, and leaves it there.
    with TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as profile:
        flags = [*FLAGS, f"--user-data-dir={profile}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        # Chromium reads commands from descriptor 3, and answers on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >"$TMPDIR/log" 2>&1', "sh", chromium, *flags]
        settings = os.environ | {"TMPDIR": profile}
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=settings) as process:
            try:
                yield Browser(process, Path(profile, "log"))
            finally:
                process.kill()
