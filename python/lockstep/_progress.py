"""Shows a job's log and progress in a notebook, on a terminal, or in a file."""

from __future__ import annotations

import datetime
import html
import shutil
import sys
import time
from typing import Any, TextIO

_BAR_WIDTH = 16


def _words(event: dict[str, Any]) -> tuple[str, str]:
    """What stands before the bar, and what after it."""
    title, figures = event["task"], str(event["done"])
    if "epoch" in event:
        loss = "not finite" if event["loss"] is None else f"{event['loss']:.4g}"
        title = f"epoch {event['epoch']}/{event['epochs']} loss {loss}"
    if event["total"]:
        figures += f"/{event['total']}"
    if event.get("samples_per_second"):
        figures += f" {event['samples_per_second']:.0f}/s"
    if event.get("seconds_left"):
        figures += f" {datetime.timedelta(seconds=int(event['seconds_left']))} left"
    return title, figures


class Display:
    """Shows the lines of the log, and no progress."""

    first_wait = pause = float("inf")

    def __init__(self) -> None:
        self._next = time.monotonic() + self.first_wait

    def say(self, line: str, stream: TextIO) -> None:
        print(line, file=stream, flush=True)

    def progress(self, event: dict[str, Any]) -> None:
        is_first_step = event["task"] == "train" and event["done"] == 1 and self.pause < 1
        if is_first_step or time.monotonic() >= self._next:
            self._next = time.monotonic() + self.pause
            self._draw(event)

    def _draw(self, event: dict[str, Any]) -> None:
        self.say(" ".join(_words(event)), sys.stdout)

    def clear(self) -> None:
        pass


class _InFile(Display):
    first_wait = pause = 60


class _OnTerminal(Display):
    first_wait, pause = 0.3, 0.05
    _shown = False

    def say(self, line: str, stream: TextIO) -> None:
        self.clear()
        super().say(line, stream)

    def _draw(self, event: dict[str, Any]) -> None:
        title, figures = _words(event)
        filled = _BAR_WIDTH * event["done"] // event["total"] if event["total"] else 0
        line = f"{title} [{'#' * filled:.<{_BAR_WIDTH}}] {figures}"
        self._shown = True
        print(f"\r{line[: shutil.get_terminal_size().columns - 1]}\033[K", end="", flush=True)

    def clear(self) -> None:
        if self._shown:
            print("\r\033[K", end="", flush=True)
        self._shown = False


class _InNotebook(Display):
    first_wait, pause = 1, 0.25
    _handle: Any = None

    def _draw(self, event: dict[str, Any]) -> None:
        from IPython.display import display

        title, figures = map(html.escape, _words(event))
        amount = f' value="{event["done"]}" max="{event["total"]}"' if event["total"] else ""
        bar = f"<code>{title}</code> <progress{amount}></progress> <code>{figures}</code>"
        bundle = {"text/plain": f"{title} {figures}", "text/html": bar}
        if self._handle:
            self._handle.update(bundle, raw=True)
        else:
            self._handle = display(bundle, raw=True, display_id=True)

    def clear(self) -> None:
        if self._handle:
            self._handle.update({"text/plain": "", "text/html": ""}, raw=True)


def open_display(quiet: bool) -> Display:
    ipython = sys.modules.get("IPython")
    if quiet:
        return Display()
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        return _InNotebook()
    return _OnTerminal() if sys.stdout and sys.stdout.isatty() else _InFile()
