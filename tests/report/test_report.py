import base64
import csv
import io
import json
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import lockstep, metrics, refusal, train
from PIL import Image
from samples import AWKWARD_NAMES, write_config, write_photos


class Page(HTMLParser):
    """Each element, with the text that directly follows its opening tag."""

    def __init__(self, folder):
        super().__init__()
        lockstep("report", folder)
        self.source = (folder / "report.html").read_text()
        self.elements = []
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        self.elements.append({"tag": tag, "text": "", "attributes": dict(attrs)})

    def handle_data(self, data):
        if self.elements:
            self.elements[-1]["text"] += data.strip("\n")

    def find(self, tag, **attributes):
        found = [each for each in self.elements if each["tag"] == tag]
        return [each for each in found if attributes.items() <= each["attributes"].items()]

    def texts(self, tag, **attributes):
        return [each["text"] for each in self.find(tag, **attributes)]

    def curves(self):
        lines = [each["attributes"]["points"].split() for each in self.find("polyline")]
        return [[tuple(map(float, point.split(","))) for point in line] for line in lines]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    photos = str(write_photos(folder / "<script>", AWKWARD_NAMES, 80))
    config = write_config(folder, data={"train": photos, "validation": photos}, learning_rate=1e-4)
    train(config, folder / "<img src=x>", epochs=3, profile=True, ranks=2)
    return folder / "<img src=x>"


@pytest.fixture
def folder(tmp_path, finished):
    return shutil.copytree(finished, tmp_path / finished.name)


def test_it_shows_the_run(folder):
    page = Page(folder)
    assert page.texts("h2") == [
        "Confusion matrix",
        "Worst mistakes",
        "Memory plan",
        "Where time went",
        "Ranks",
    ]
    assert [len(curve) for curve in page.curves()] == [7, *[3] * 7, 7, 7]
    last = metrics(folder, "epoch")[-1]
    assert f"step 15: {last['validation_loss']:.4g}" in page.texts("title")
    assert f"{last['validation_accuracy']:.1%}last validation accuracy" in page.texts("b")
    assert {f"{last['validation_f1']:.1%}F1", f"{last['validation_auc']:.1%}AUC"} < set(
        page.texts("b")
    )
    assert {"computing", "waiting for ranks", "conv"} <= set(page.texts("td"))
    assert page.texts("pre")[0] == (folder / "config.yaml").read_text().strip("\n")

    plan = json.loads((folder / "summary.json").read_text())["plan"]
    widths = {}
    for part in plan["host_parts"]:
        (bar,) = page.find("i", title=part.replace("_", " "))
        widths[part] = float(re.fullmatch(r"width:(.*)%", bar["attributes"]["style"])[1])
    for part, size in plan["host_parts"].items():
        share = widths[part] / sum(widths.values())
        assert share == pytest.approx(size / plan["host_bytes"], abs=1e-3)


def test_the_matrix_is_that_of_eval_also_after_a_run_with_nothing_left_to_do(folder, finished):
    photos = finished.with_name("<script>")
    words = ["eval", folder / "model.safetensors", photos, "backend=cpu", "--json"]
    expected = json.loads(lockstep(*words).stdout)["confusion"]
    assert expected != [list(column) for column in zip(*expected, strict=True)]
    summary = json.loads((folder / "summary.json").read_text())
    assert summary["confusion"] == expected and summary["classes"] == sorted(AWKWARD_NAMES)
    assert train(finished.with_name("config.yaml"), folder, epochs=3)["confusion"] == expected

    cells = [cell for cell in Page(folder).find("td") if "title" in cell["attributes"]]
    assert [(cell["attributes"]["title"], cell["text"]) for cell in cells] == [
        (f"{truth} taken for {answer}: {count}", str(count))
        for truth, row in zip(summary["classes"], expected, strict=True)
        for answer, count in zip(summary["classes"], row, strict=True)
        if count
    ]


def test_the_worst_mistakes_are_shown_as_they_look(tmp_path, folder, finished):
    photos, out = finished.with_name("<script>"), tmp_path / "answers.h5"
    lockstep("predict", folder / "model.safetensors", photos, "backend=cpu", "--out", out)
    with h5py.File(out) as file:
        files, answers = file["files"].asstr()[:], file["probabilities"][:]
    names = sorted(AWKWARD_NAMES)
    truths = np.array([names.index(Path(name).parent.name) for name in files])
    order = np.argsort(answers[np.arange(len(files)), truths])
    worst = [row for row in order if answers[row].argmax() != truths[row]][:12]

    mistakes = json.loads((folder / "summary.json").read_text())["mistakes"]
    assert [(each["place"], each["truth"], each["predicted"]) for each in mistakes] == [
        (files[row], names[truths[row]], names[answers[row].argmax()]) for row in worst
    ]
    for picture, row in zip(Page(folder).find("img"), worst, strict=True):
        shown = Image.open(io.BytesIO(base64.b64decode(picture["attributes"]["src"].split(",")[1])))
        assert np.array_equal(shown, Image.open(files[row]))
    assert len(worst) == 12


def test_names_stay_text_and_nothing_is_fetched(folder):
    summary = json.loads((folder / "summary.json").read_text())
    summary["ranks"][0]["host"] = summary["backend"] = summary["plan"]["given_up"] = "<script>"
    summary["seconds"]["<script>"] = summary["plan"]["host_parts"]["'><script>"] = 1
    (folder / "summary.json").write_text(json.dumps(summary))
    page = Page(folder)
    assert page.texts("th", scope="row") == sorted(AWKWARD_NAMES)
    assert page.texts("h1") == [str(folder)]
    assert not {"script", "link", "a"} & {each["tag"] for each in page.elements}
    for picture in page.find("img"):
        assert picture["attributes"].pop("src").startswith("data:image/png;base64,")
    attributes = {name for each in page.elements for name in each["attributes"]}
    assert not [name for name in attributes if name.startswith(("on", "src", "href"))]
    assert "url(" not in page.source and "@import" not in page.source


def test_names_stay_text_in_csv(tmp_path, finished):
    photos = finished.with_name("<script>")
    config = write_config(tmp_path, data={"train": str(photos)})
    train(config, tmp_path / "run", epochs=4)
    model = tmp_path / "run" / "model.safetensors"
    lockstep("predict", model, photos, "backend=cpu", "--out", tmp_path / "answers.csv")
    with open(tmp_path / "answers.csv", newline="", encoding="utf-8-sig") as file:
        labels = {row["label"] for row in csv.DictReader(file)}
    assert labels == {"'=1+1" if name == "=1+1" else name for name in AWKWARD_NAMES}


def test_a_run_that_is_still_writing(folder):
    (folder / "summary.json").unlink()
    log = folder / "metrics.jsonl"
    log.write_text(log.read_text().replace("\n", "\r\n\r\n") + '{"event":"step","st')
    page = Page(folder)
    assert "has not ended" in page.source and not page.texts("h2") and len(page.curves()) == 10
    log.write_text("")
    assert not Page(folder).curves()


def test_a_long_run_makes_a_small_page_of_the_same_curve(tmp_path):
    with open(tmp_path / "metrics.jsonl", "w") as log:
        for step in range(1, 20002):
            loss = None if step == 77 else step / 4001 + (-1) ** step / 4001
            print(json.dumps({"event": "step", "step": step, "epoch": 1, "loss": loss}), file=log)
    page = Page(tmp_path)
    (curve,) = page.curves()
    (left, bottom), (right, top) = curve[0], curve[-1]
    assert 300 <= len(curve) <= 600 and len(page.source) < 30000 and bottom - top > 195
    for x, y in curve:
        assert (bottom - y) / (bottom - top) == pytest.approx((x - left) / (right - left), abs=2e-3)


def test_refusals(tmp_path, folder):
    assert "name a run's output folder" in refusal("report", tmp_path)
    assert "ends in .html" in refusal("report", folder, "--out", folder / "metrics.jsonl")
    (folder / "summary.json").write_text("{")
    assert "summary.json, line 1" in refusal("report", folder)
    (folder / "metrics.jsonl").write_text("\nnonsense\n")
    assert "metrics.jsonl, line 2" in refusal("report", folder)
