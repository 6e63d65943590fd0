"""Firefox, headless, and what tests ask of a page."""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.remote.webelement import WebElement

from tests.harness.waiting import wait_for

DESKTOP, PHONE = (1400, 900), (390, 760)
_ONE_PROCESS = {  # so that no page starts a process of its own
    "fission.autostart": False,
    "dom.ipc.processCount": 1,
    "dom.ipc.keepProcessesAlive.web": 1,
    "dom.ipc.processPrelaunch.enabled": False,
}


class Browser(webdriver.Firefox):
    """Text is read in one step, since a live page may change between two."""

    def open(self, address: str | Path, size: tuple[int, int] = DESKTOP) -> None:
        # A window can't be as narrow as a phone, but its viewport can.
        viewport = {"width": size[0], "height": size[1]}
        self.browsing_context.set_viewport(context=self.current_window_handle, viewport=viewport)
        self.get("about:blank")
        self.get(address.as_uri() if isinstance(address, Path) else address)

    def one(self, selector: str) -> WebElement:
        return self.find_element("css selector", selector)

    def each(self, selector: str, expression: str) -> list[object]:
        """Of every `e` that is displayed."""
        shown = "[...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())"
        found: list[object] = self.execute_script(
            f"return {shown}.map(e => {expression})", selector
        )
        return found or []  # None while the page is being left

    def texts(self, selector: str) -> list[object]:
        return self.each(selector, r"e.innerText.replace(/\s+/g, ' ').trim()")

    def await_text(self, selector: str, text: str) -> None:
        def shown() -> str:
            return " ".join(map(str, self.texts(selector)))

        try:
            wait_for(lambda: text in shown(), f"{text!r} in {selector}")
        except AssertionError as error:
            error.add_note(f"It has: {shown()}")
            raise

    def press(self, *keys: str) -> None:
        webdriver.ActionChains(self).send_keys(*keys).perform()

    def point_at(self, selector: str, right: int = 0) -> None:
        self.each(selector, "e.scrollIntoView({block: 'center'})")
        webdriver.ActionChains(self).move_to_element_with_offset(
            self.one(selector), right, 0
        ).perform()

    def is_in_sight(self, selector: str) -> bool:
        """Whether any of them is on the screen, with nothing over it."""
        middle = "(({x, y, width, height}) => [x + width / 2, y + height / 2])"
        on_top = f"document.elementFromPoint(...{middle}(e.getBoundingClientRect()))"
        return any(self.each(selector, f"e.contains({on_top})"))

    @property
    def overflows(self) -> bool:
        return any(self.each("html, section, .listing", "e.scrollWidth > e.clientWidth"))


@contextmanager
def firefox(program: Callable[[str], Path], *, dark: bool = False) -> Iterator[Browser]:
    options, binary = webdriver.FirefoxOptions(), program("firefox")
    options.binary_location, options.enable_bidi = str(binary), True
    options.add_argument("--headless")
    environment = os.environ | {"LD_LIBRARY_PATH": str(binary.parents[1] / "lib")}
    service = webdriver.FirefoxService(str(program("geckodriver")), env=environment)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        scheme = {"layout.css.prefers-color-scheme.content-override": int(not dark)}
        for name, value in (
            _only_loopback(closed.getsockname()[1]) | _ONE_PROCESS | scheme
        ).items():
            options.set_preference(name, value)
        with Browser(options, service) as browser:
            yield browser


def _only_loopback(closed_port: int) -> dict[str, str | int]:
    """Any other address goes to a proxy that refuses, and Firefox may not go around it."""
    return {
        "network.proxy.type": 1,
        "network.proxy.http": "127.0.0.1",
        "network.proxy.http_port": closed_port,
        "network.proxy.ssl": "127.0.0.1",
        "network.proxy.ssl_port": closed_port,
        "network.proxy.allow_bypass": False,
        "network.proxy.failover_direct": False,
        "network.dns.forceResolve": "127.0.0.1",
        "network.dns.native_https_query": False,
        "network.trr.mode": 5,  # no DNS over HTTPS
    }
