"""Headless Chromium, as the machine has it. Nothing is downloaded."""

import os

from selenium import webdriver

from tests.servers import program

DESKTOP, PHONE = (1280, 900), (375, 740)

_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


def launch():
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    for flag in _FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver")))


def resize(browser, size, *, scale=1):
    """A window cannot be made as narrow as a phone, but its viewport can."""
    metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": scale, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    browser.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": True})
