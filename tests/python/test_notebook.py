"""The example, and an interrupt, in a real kernel."""

import asyncio
import html
import json
import sys
from pathlib import Path

import huggingface_hub
import nbformat
import pytest
from calls import assert_resumes_to_the_same_bits, own_folder, wait_for_steps  # noqa: F401
from harness import ROOT
from nbclient import NotebookClient

pytestmark = pytest.mark.slow


def shown(notebook, kind):
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    return [output.data[kind] for output in outputs if kind in output.get("data", {})]


def test_the_example():
    try:
        huggingface_hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    except OSError as error:
        pytest.skip(f"needs Hugging Face: {error}")
    notebook = nbformat.read(ROOT / "examples/finetune_timm.ipynb", as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell("print(accuracy, difference)"))
    NotebookClient(notebook, timeout=600).execute()
    accuracy, difference = map(float, notebook.cells[-1].outputs[0].text.split())
    print(f"accuracy {accuracy:.4f}, probabilities differ by {difference:.1e}")
    assert accuracy > 0.9 and difference < 1e-4
    plan, report = filter(None, shown(notebook, "text/html"))
    assert "<table>" in plan and "It fits." in plan and "<svg" in html.unescape(report)


def test_an_interrupt_leaves_the_kernel_and_a_checkpoint():
    cells = [
        f"import sys; sys.path[:0] = {json.dumps(sys.path)}\nfrom calls import fit",
        "fit(ranks=2, steps=10**8, log_every=1, output='run')",
        "print('alive')",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    client = NotebookClient(notebook, timeout=120, allow_errors=True)
    bars = []

    async def interrupt():
        await asyncio.to_thread(wait_for_steps)
        while not bars:
            await asyncio.sleep(0.02)
            bars.extend(shown(notebook, "text/html"))
        await client.km.interrupt_kernel()

    async def both():
        await asyncio.gather(client.async_execute(), asyncio.wait_for(interrupt(), 120))

    asyncio.run(both())
    assert '<progress value="' in bars[0] and "epoch " in bars[0]
    assert notebook.cells[1].outputs[-1].ename == "KeyboardInterrupt"
    assert notebook.cells[2].outputs[0].text == "alive\n"
    assert Path("run/checkpoint.safetensors").exists()
    assert_resumes_to_the_same_bits()
