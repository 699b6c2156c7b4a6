"""Writes this folder's files, with PyTorch's newer exporter.

PYTHONPATH=tests build/interop/bin/python tests/import/dynamo/make.py
"""

from pathlib import Path

import onnx
import torch
from onnx_exports import disturbed, export
from small_modules import MODULES, Convolutional, Detaching, Dropping, Plain

READ = ("fx_node", "graph_signature", "folded_from")


def write(model, name, **options):
    """Of the notes on nodes and values it keeps those that are read. Others hold local paths."""
    path = Path(__file__).with_name(f"{name}.onnx")
    exported = onnx.load(export(model, model.shape, path, "dynamo", external_data=False, **options))
    graph = exported.graph
    for part in [graph, *graph.node, *graph.value_info, *graph.input, *graph.output]:
        kept = [entry for entry in part.metadata_props if entry.key.endswith(READ)]
        del part.metadata_props[:]
        part.metadata_props.extend(kept)
    folded = [value for value in graph.value_info if value.metadata_props]
    del graph.value_info[:]
    graph.value_info.extend(folded)
    onnx.save(exported, path)


torch.manual_seed(0)
for module in [*MODULES, Detaching]:
    write(disturbed(module()), module.__name__.lower())
write(disturbed(Dropping(with_bernoulli=True)), "dropping")
write(Convolutional(), "convolutional_default", as_advised=False)
write(Plain(), "plain_default", as_advised=False, fixed_batch=1)
