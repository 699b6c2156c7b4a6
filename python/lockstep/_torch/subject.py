"""A copy of the caller's module, in the form that is exported, and what running it shows."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from .._errors import BadInput, warn

BATCH = 2  # the exporters take a size of 1 to be fixed


def unwrap(module: nn.Module) -> nn.Module:
    """Looks inside torch.compile and the data-parallel wrappers."""
    while True:
        if isinstance(module, (nn.DataParallel, nn.parallel.DistributedDataParallel)):
            module = module.module
        elif "_orig_mod" in module._modules:
            module = module._orig_mod
        else:
            return module


@contextmanager
def apart() -> Iterator[None]:
    """Neither follows the caller's modes, nor moves its random numbers."""
    in_fp32 = torch.autocast("cpu", enabled=False)
    with torch.inference_mode(False), torch.enable_grad(), in_fp32, torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        yield


def random_batch(shape: tuple[int, ...]) -> Tensor:
    with apart():
        return torch.randn(BATCH, *shape, dtype=torch.float32, device="cpu")


def as_batch(example: Any) -> Tensor:
    if isinstance(example, (tuple, list)) and len(example) == 1:
        example = example[0]
    if not hasattr(example, "shape"):
        raise BadInput(f"the example is a {type(example).__name__}; give one tensor, with a batch")
    with apart():
        batch = example[:BATCH] if len(example.shape) > 1 else example
        batch = batch.detach().cpu() if isinstance(batch, Tensor) else torch.tensor(batch)
        if not batch.is_floating_point() or batch.ndim < 2 or not len(batch):
            raise BadInput(
                f"the example is {batch.dtype} {tuple(example.shape)}; a module must take floats, "
                "with the batch first. Write a model of tokens as layers"
            )
        return batch.float()[[index % len(batch) for index in range(BATCH)]].contiguous()


def _scores_of(output: Any) -> Tensor:
    if isinstance(output, Mapping):
        output = next(
            (output[key] for key in ("logits", "out") if key in output), [*output.values()]
        )
    while isinstance(output, (tuple, list)) and output:
        output = output[0]
    if not isinstance(output, Tensor):
        raise TypeError(f"it returns a {type(output).__name__}, and not its scores")
    return output.unsqueeze(1) if output.dim() == 1 else output


def _copy_to_cpu(module: nn.Module) -> nn.Module:
    ready: dict[int, Any] = {}
    for part in module.modules():
        for value in itertools.chain(
            part.parameters(False), part.buffers(False), vars(part).values()
        ):
            if not isinstance(value, Tensor) or id(value) in ready:
                continue
            if nn.parameter.is_lazy(value) or value.is_meta:
                raise BadInput("the module has tensors without values; call it once, or load them")
            dtype = torch.float32 if value.is_floating_point() else value.dtype
            own = value.detach().to("cpu", dtype, copy=True, memory_format=torch.contiguous_format)
            is_parameter = isinstance(value, nn.Parameter)
            ready[id(value)] = nn.Parameter(own, value.requires_grad) if is_parameter else own
    try:
        return copy.deepcopy(module, ready)
    except Exception as error:
        raise BadInput(f"the module must allow copy.deepcopy, but: {error}") from error


def _sources(tensor: Tensor) -> list[Any]:
    """The nodes of autograd's graph that `tensor` depends on."""
    seen, waiting = {}, [tensor.view_as(tensor).grad_fn]
    while waiting:
        node = waiting.pop()
        if node is not None and id(node) not in seen:
            seen[id(node)] = node
            waiting += [source for source, _ in node.next_functions]
    return list(seen.values())


def _parameters_of(nodes: list[Any]) -> set[int]:
    return {
        id(node.variable)
        for node in nodes
        if isinstance(getattr(node, "variable", None), nn.Parameter)
    }


class _Detachments(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.tensors: list[Tensor] = []

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in (Tensor.detach, torch.detach) and args and args[0].requires_grad:
            self.tensors.append(args[0])
        return function(*args, **kwargs or {})


class Subject:
    """In fp32 on the CPU, in training mode, with one input and its scores as the only output."""

    example: Tensor
    expected: Tensor  # its scores in evaluation
    learning: set[int]  # the ids of the parameters that get a gradient
    lost_in_a_trace: str  # what it does that the older exporter would leave out, or ""

    def __init__(self, module: nn.Module) -> None:
        module = unwrap(module)
        if isinstance(module, torch.jit.ScriptModule):
            raise BadInput("the module is TorchScript; give the module that it was made from")
        self.name = type(module).__name__
        with apart():
            self.module = _copy_to_cpu(module)
        # In a module that is training, a part that is not is meant to be so.
        if not self.module.training:
            self.module.train()
        self._buffers = [
            (buffer.numpy(), buffer.numpy().copy()) for buffer in self.module.buffers()
        ]
        forward = type(self.module).forward
        self._is_traced = False

        def scores(module: nn.Module, x: Tensor) -> Tensor:
            result = _scores_of(forward(module, x))
            if self._is_traced:
                self._restore_buffers()
            return result

        # A subclass keeps the names of the state_dict, which a wrapper would not.
        self.module.__class__ = type(self.name, (type(self.module),), {"forward": scores})

    def _restore_buffers(self) -> None:
        """Through NumPy, which no exporter sees."""
        for buffer, values in self._buffers:
            buffer[...] = values

    @contextmanager
    def with_buffers_kept(self) -> Iterator[None]:
        """The older exporter runs the module, and then writes what that left of its buffers."""
        self._is_traced = True
        try:
            yield
        finally:
            self._is_traced = False

    def take(self, example: Tensor) -> None:
        """Runs it on a batch, which is then the one that it is exported with."""
        modes = {part: part.training for part in self.module.modules()}
        try:
            with apart(), torch.no_grad():
                self.expected = self.module.eval()(example.clone())
            for part, mode in modes.items():
                part.training = mode
            with apart():
                self._follow_gradients(example)
        except Exception as error:
            remedy = (
                "A module must take floats; write a model of tokens as layers, as text.md shows"
                if "'indices'" in str(error)  # of an embedding
                else "Give example= a batch that it takes, and data of that shape"
            )
            raise BadInput(
                f"{self.name} cannot take a batch of {tuple(example.shape)}: {error}\n{remedy}"
            ) from error
        finally:
            for part, mode in modes.items():
                part.training = mode
            self._restore_buffers()
        self.example = example

    def _follow_gradients(self, example: Tensor) -> None:
        before = {name: buffer.clone() for name, buffer in self.module.named_buffers()}
        # No backward pass follows, so no activation is kept for one.
        forgetting = torch.autograd.graph.saved_tensors_hooks(lambda _: None, lambda _: None)
        with forgetting, _Detachments() as detached:
            nodes = _sources(self.module(example.clone().requires_grad_().clone()))
        self.learning = _parameters_of(nodes)
        custom = {
            type(node).__name__.removesuffix("Backward")
            for node in nodes
            if isinstance(node, torch.autograd.function.BackwardCFunction)
        }
        if "CheckpointFunction" in custom:  # which hides its parameters
            self.learning = {id(one) for one in self.module.parameters() if one.requires_grad}
        for name in sorted(custom - {"CheckpointFunction"}):
            warn(
                f"{self.name} uses {name}, whose own backward is lost in an export; it trains with "
                "the gradient of its forward"
            )
        self.lost_in_a_trace = ""
        if any(_parameters_of(_sources(tensor)) & self.learning for tensor in detached.tensors):
            self.lost_in_a_trace = "calls detach()"
        for name, buffer in self.module.named_buffers():
            owner = self.module.get_submodule(name.rpartition(".")[0])
            is_statistic = isinstance(owner, nn.modules.batchnorm._BatchNorm)
            if not is_statistic and not torch.equal(buffer, before.get(name, buffer)):
                self.lost_in_a_trace = f"changes its buffer {name}"
