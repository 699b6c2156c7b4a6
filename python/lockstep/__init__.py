"""Trains neural networks on any number of MPI ranks, within a memory cap.

    run = lockstep.train(module, train=(x, y), ranks=2, epochs=3)
    run.load_into(module)

Every call runs the `lockstep` program in a job of its own. The manual's python.md has the rest.
"""

from importlib.metadata import version

from ._errors import BadInput, DoesNotFit, Error, Stopped
from ._installation import prefix
from ._model import Model
from ._plan import Plan, plan
from ._run import Run, load
from ._training import from_torch, train

__version__ = version("lockstep-engine")
__all__ = [
    "BadInput",
    "DoesNotFit",
    "Error",
    "Model",
    "Plan",
    "Run",
    "Stopped",
    "from_torch",
    "load",
    "plan",
    "prefix",
    "train",
]
