"""Bad input gets one error that says what to do, on any number of ranks."""

import codecs
import json

import pytest
from harness import images, lockstep, overrides, refusal, write_h5

CONV = {"conv": {"out": 4, "kernel": 3}}
END = ["flatten", {"linear": {"out": "classes"}}]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"learning_rat": 1}, "learning_rate"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"host": "lots"}, "host must be"),
        ({"preset": "resnet19", "layers": None}, "the presets are"),
        ({"layers": None}, "no model"),
        ({"layers": ["batchnrom", *END]}, "did you mean 'batchnorm'"),
        ({"layers": [{"conv": {"out": 4}}, *END]}, "layer 0 (conv) needs 'kernel'"),
        ({"layers": [{"conv": {"out": 4, "kernal": 3}}, *END]}, "kernel"),
        (
            {"layers": [{"conv": {"out": 4, "kernel": 13}}, *END]},
            "larger than its input, [N, 3, 12, 12]",
        ),
        ({"layers": [{"conv": {"out": 4, "kernel": 3, "groups": 2}}, *END]}, "must divide"),
        ({"layers": [CONV, END[1]]}, "put flatten"),
        ({"layers": ["flatten", CONV, *END]}, "gets the vector [432]"),
        (
            {"layers": [{"residual": {"layers": [CONV]}}, *END]},
            "[4, 10, 10] to its shortcut's [3, 12, 12]",
        ),
        ({"layers": [{"conv": {"out": "classes", "kernel": 3}}]}, "the targets need [5]"),
        ({"layers": [*END, "sigmoid"]}, "layer 2 (sigmoid) is the last, but the loss"),
        ({"layers": [{"maxpool": {"kernel": 2, "padding": "half"}}]}, "a number, same or valid"),
        ({"layers": [{"concat": {"layers": [CONV]}}]}, "cannot join its layers' [4, 10, 10]"),
        ({"layers": ["global_avgpool", "instancenorm"]}, "gets the vector [3]"),
        ({"layers": [{"upsample": {"scale": 2**30}}]}, "at least 1 and at most 1048576"),
        ({"layers": [{"upsample": {"scale": [2**12, 1]}}] * 2}, "at most 2^24"),
        ({"layers": [{"upsample": {"mode": "cubic"}}]}, "nearest"),
        ({"layers": [{"leaky_relu": {"slop": 1}}]}, "slope"),
        (
            {"layers": [{"conv_transpose": CONV["conv"] | {"output_padding": 1}}, *END]},
            "below its stride",
        ),
        ({"layers": ["flatten"]}, "no weights"),
        ({"layers": [{"conv": {"out": 2**31 - 1, "kernel": 3}}, *END]}, "make it smaller"),
        ({"freeze": ["4.layer"]}, "no layer is called '4.layer'"),
        ({"freeze": ["0", "1", "4", "6", "9"]}, "every layer"),
        ({"micro_batch": 12}, "norm_group=12"),
        ({"class_weights": [0, 0, 0, 0, 0]}, "nothing would be learnt"),
        ({"class_weights": [0, 1e-50, 0, 0, 0]}, "nothing would be learnt"),
        ({"class_weights": [0, 0, 0, 0, 0, 1], "classes": 6}, "any class that the training data"),
        ({"mean": [1, 2]}, "mean has 2 numbers for 3 channels"),
        ({"class_weights": [1, 2]}, "for 5 classes"),
        ({"validation_split": 0.1}, "remove one"),
        ({"drop_last": True, "batch_size": 500}, "leaves nothing"),
        ({"weights": "missing.safetensors"}, "missing.safetensors"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_setting(tmp_path, config, settings, expected):
    assert expected in refusal("train", config, *overrides(output=tmp_path, **settings))


@pytest.mark.parametrize("fault", ["missing", "cut", "label", "key", "shape"])
def test_a_fault_ends_every_rank_with_one_message(tmp_path, config, files, fault):
    pixels, labels = images(40)
    labels[17] = 9
    (tmp_path / "cut.h5").write_bytes(files["train"].read_bytes()[:20000])
    settings, expected = {
        "missing": ({"train": tmp_path / "nowhere.h5"}, "nowhere.h5"),
        "cut": ({"train": tmp_path / "cut.h5"}, "cut.h5"),
        "label": ({"validation": write_h5(tmp_path / "label.h5", pixels, labels)}, "row 17"),
        "key": ({"epocs": 3}, "epochs"),
        "shape": (
            {"validation": write_h5(tmp_path / "small.h5", pixels[:, :9], labels % 5)},
            "small.h5",
        ),
    }[fault]
    assert expected in refusal("train", config, *overrides(output=tmp_path, **settings), ranks=3)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["fit"], "unknown command"),
        (["train"], "usage: lockstep train"),
        (["train", "a.yaml", "b.yaml"], "'b.yaml' is one argument too many"),
        (["train", "nothing.yaml"], "fashion-mnist"),
        (["train", "fashion-mnist", "--epochs", "3"], "KEY=VALUE"),
        (["plan", "fashion-mnist", "--ranks", "two"], "--ranks must be"),
        (["plan", "fashion-mnist"], "shape=[C,H,W]"),
        (["predict", "model.safetensors", "data.h5"], "--out is missing"),
        (["eval", ".", "data.h5"], "is a folder"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_usage(tmp_path, words, expected):
    assert expected in refusal(*words, cwd=tmp_path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("```yaml\nmodel:\n```\n", "```"), ("data:\n  mean:\u00a01\n  std: 2\n", "no-break space")],
)
def test_a_config_pasted_from_a_page(tmp_path, text, cause):
    (tmp_path / "c.yaml").write_text(text)
    assert cause in refusal("plan", tmp_path / "c.yaml")


def test_an_error_in_a_file_gives_its_line(tmp_path):
    (tmp_path / "c.yaml").write_text("model:\n  layers:\n    - flatten\n    - linear: {out: -1}\n")
    assert "c.yaml, line 4" in refusal("plan", tmp_path / "c.yaml").replace(":4", ", line 4")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("batch_size", "Batch_Size").replace("relu", "ReLU").encode(),
    ],
    ids=["crlf", "bom", "utf-16", "case"],
)
def test_a_config_means_the_same_however_it_was_saved(tmp_path, config, save):
    (tmp_path / "saved.yaml").write_bytes(save(config.read_text()))
    clean, saved = (
        json.loads(lockstep("plan", path, "host=1GiB", "--json").stdout)
        for path in (config, tmp_path / "saved.yaml")
    )
    assert saved == clean


@pytest.mark.parametrize(
    "text",
    [
        "a: " + "[" * 100_000,
        "#" * (2 << 20),
        "model:\n  layers:\n    - residual: &a0 {layers: [relu, relu]}\n"
        + "".join(
            f"    - residual: &a{n + 1} {{layers: [residual: *a{n}, residual: *a{n}]}}\n"
            for n in range(28)
        ),
    ],
    ids=["deep", "long", "aliases"],
)
def test_a_config_past_a_limit_is_refused(tmp_path, text):
    (tmp_path / "c.yaml").write_text(text)
    assert "c.yaml" in refusal("plan", tmp_path / "c.yaml", "shape=[2]", "classes=2", timeout=30)
