"""A process that is read line by line, and that ends when its caller does."""

from __future__ import annotations

import os
import selectors
import subprocess
from collections.abc import Callable, Mapping, Sequence

from ._installation import require_program

_LINGER = 5  # seconds for which the pipes may outlast the process, as an ssh to a lost host does

Reader = Callable[[str], None]


def _follow(process: subprocess.Popen[bytes], pipes: selectors.BaseSelector) -> None:
    while pipes.get_map():
        ready = pipes.select(_LINGER)
        if not ready and process.poll() is not None:
            break
        for pipe, _ in ready:
            reader, held = pipe.data
            chunk = os.read(pipe.fd, 1 << 16)
            held += chunk or b"\n" * bool(held)
            if not chunk:
                pipes.unregister(pipe.fileobj)
            while (end := held.find(b"\n")) >= 0:
                line = held[:end].decode(errors="backslashreplace")
                del held[: end + 1]
                reader(line.rstrip("\r"))
    process.wait()


def run(
    command: Sequence[str],
    environment: Mapping[str, str],
    keep_open: Sequence[int],
    on_stdout: Reader,
    on_stderr: Reader,
) -> int:
    """Returns the exit status. An exception here, such as KeyboardInterrupt, asks the process to
    stop and waits until it has; a second one kills it."""
    # In a session of its own it gets one signal for a Ctrl-C, from us, and none from the terminal.
    with (
        selectors.DefaultSelector() as pipes,
        subprocess.Popen(
            [require_program("setpriv", "util-linux"), "--pdeathsig", "TERM", *command],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=keep_open,
            start_new_session=True,
        ) as process,
    ):
        assert process.stdout and process.stderr
        try:
            pipes.register(process.stdout, selectors.EVENT_READ, (on_stdout, bytearray()))
            pipes.register(process.stderr, selectors.EVENT_READ, (on_stderr, bytearray()))
            _follow(process, pipes)
        except KeyboardInterrupt:
            _stop(process, pipes)
            raise
        except BaseException:  # perhaps a reader's, which would only fail again
            _mute(pipes)
            _stop(process, pipes)
            raise
    return process.returncode


def _mute(pipes: selectors.BaseSelector) -> None:
    for pipe in list(pipes.get_map().values()):
        pipes.modify(pipe.fileobj, pipe.events, (lambda line: None, bytearray()))


def _stop(process: subprocess.Popen[bytes], pipes: selectors.BaseSelector) -> None:
    try:
        process.terminate()
        _follow(process, pipes)
    except KeyboardInterrupt:
        process.kill()
    except OSError:  # the same Ctrl-C has ended the reader of our own output
        _mute(pipes)
        return _stop(process, pipes)
    _mute(pipes)
    _follow(process, pipes)
