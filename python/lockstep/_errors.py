"""An exception for each of the program's exit statuses, and the package's own warnings."""

import inspect
import warnings


class Error(Exception):
    """A failure while running, and the base of the others."""

    __module__ = "lockstep"


class BadInput(Error, ValueError):
    """The model, the data or a setting cannot be used."""

    __module__ = "lockstep"


class DoesNotFit(Error):
    """The job cannot fit in memory. The message names the cap that would do."""

    __module__ = "lockstep"


class Stopped(Error):
    """A signal from outside stopped the job. The same call resumes training."""

    __module__ = "lockstep"


BY_STATUS = {2: BadInput, 3: DoesNotFit, 75: Stopped}


def warn(message: str) -> None:
    """At the caller's own line."""
    modules = (place.frame.f_globals.get("__name__", "") for place in inspect.stack(0))
    ours = [name.split(".")[0] in ("lockstep", "contextlib") for name in modules]
    warnings.warn(message, stacklevel=1 + [*ours, False].index(False))
