"""The manual says what the code does."""

import re

import pytest
import yaml
from harness import BUILD, ROOT, lockstep, refusal, run, train

REFERENCE = (ROOT / "docs/config.md").read_text()
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def first_column(heading):
    section = REFERENCE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)


def test_the_reference_lists_every_key_in_its_section(tmp_path, config):
    train(config, tmp_path, steps=1)
    for section, keys in yaml.safe_load((tmp_path / "config.yaml").read_text()).items():
        assert sorted(cell.split("`")[1] for cell in first_column(section)) == sorted(keys)


def test_the_reference_marks_the_keys_that_may_change():
    source = (ROOT / "engine/config/keys.c").read_text()
    marked = re.findall(r"^\| `(\w+)` ↻", REFERENCE, re.MULTILINE)
    assert sorted(marked) == sorted(re.findall(r"KEY\(\w+, (\w+),.*MAY_CHANGE", source))


def test_the_reference_lists_every_layer(config):
    known = refusal("plan", config, "layers=[nothing]").split("The layers are ")[1].strip()
    assert sorted(re.findall(r"`(\w+)`", " ".join(first_column("Layers")))) == sorted(
        known.split(", ")
    )


def test_the_manual_lists_every_op_with_its_attributes():
    table = (ROOT / "docs/graphs.md").read_text().split("\n## Ops\n")[1]
    listed = {
        op: set(re.findall(r"(?<!as in )`(\w+)`", attributes))
        for ops, attributes in re.findall(r"^\| (`.*?) \|.*\|(.*)\|$", table, re.MULTILINE)
        for op in re.findall(r"`(\w+)`", ops)
    }
    lines = map(str.split, run(BUILD / "tests/list_ops").stdout.splitlines())
    assert listed == {op: set(attributes) for op, *attributes in lines}


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize(
    "path", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda path: path.stem
)
def test_each_shipped_config_plans_by_name(tmp_path, path):
    written = yaml.safe_load(path.read_text())
    words = [] if "classes" in written["model"] else ["classes=2"]
    data = written.get("data", {})
    if "shape" not in data:
        is_text = "embedding" in path.read_text()
        side = data.get("image_size", 32)
        words.append("shape=[1,100]" if is_text else f"shape=[3,{side},{side}]")
    if written.get("run", {}).get("backend") != "cpu":
        words += ["--gpu", "t4", "host=16GiB"]
    if written.get("training", {}).get("batch_size", 0) > 4096:
        words += ["--ranks", 8]
    assert "It fits." in lockstep("plan", path.stem, *words, cwd=tmp_path).stdout
