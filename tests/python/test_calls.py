"""train, plan and load, with models that need no torch."""

import html
import json
import pickle
import re
from pathlib import Path

import lockstep
import numpy as np
import pytest
from calls import LAYERS, X, Y, bits, fit, own_folder, program  # noqa: F401
from harness import write_h5
from models import write_config

pytestmark = pytest.mark.slow


def test_a_run_has_what_the_program_gives(capsys):
    run = fit(validation=(X[:20], Y[:20]), epochs=3, ema=0.5, ranks=2, output="a")
    assert "2 ranks" in capsys.readouterr().out
    data = write_h5("data.h5", X, Y)
    program("train", layers=LAYERS, train=data, batch_size=16, epochs=3, output="b")
    assert bits(run) == bits(lockstep.load("b"))
    assert run.history == list(map(json.loads, Path("a/metrics.jsonl").read_text().splitlines()))
    assert run.summary["steps"] == 9 and len(run.summary["ranks"]) == 2
    assert (run.shape, run.classes, len(run.mean)) == ((3, 6, 6), [0, 1, 2], 3)
    expected = json.loads(program("eval", run.best.path, data, "--json").stdout)
    assert lockstep.load("a/best.safetensors").evaluate((X, Y)) == expected
    assert bits(run.ema) != bits(run) == bits(lockstep.load("a/checkpoint.safetensors"))
    probabilities = run.predict(X)
    assert probabilities.shape == (48, 3) and probabilities.dtype == np.float32
    assert (probabilities.argmax(1) == Y).mean() == pytest.approx(run.evaluate(data)["accuracy"])


def test_a_model_of_each_kind():
    first = fit(output="first")
    config = write_config(Path("my job.yaml"), LAYERS)
    assert fit(model=config).folder == Path("runs/my job").absolute()
    assert bits(fit(model="my job.yaml")) == bits(first) == bits(fit(config=config, model=None))
    assert "layer3.2.conv2.weight" in fit(model="resnet20", steps=1).weights()
    exported = first.export("first.onnx")
    for model, keys in (first, {}), (str(first.path), {}), (exported, {"normalize": "none"}):
        again = fit(model=model, learning_rate=0, freeze_statistics=True, **keys)
        np.testing.assert_allclose(again.predict(X), first.predict(X), atol=1e-5)
    assert lockstep.plan("fashion-mnist", (X, Y), (X, Y))["fits"]


def test_settings_stay_what_they_were():
    output = Path("null: [a, b] #é $HOME")
    keys = {"memory": {"host": "1GiB"}, "training.epochs": np.int64(2), "mean": np.ones(3) / 2}
    run = fit(output=output, learning_rate=1e-5, betas=(0.5, 0.75), optimizer="adam", **keys)
    assert run.folder == output.absolute() and run.mean == [0.5] * 3
    assert run.summary["plan"]["host_cap"] == 1 << 30
    assert run.history[-1]["epoch"] == 2


def test_bad_data_has_the_program_s_message():
    inputs = X.astype("f4")
    inputs[7, 1, 2, 0] = np.nan
    stderr = program("train", status=2, layers=LAYERS, train=write_h5("a.h5", inputs, Y)).stderr
    message = stderr.split("lockstep: error: ")[1].strip()
    for data, ranks, name in ("a.h5", 1, "a.h5"), ((inputs, Y), 1, "<train>"), ("a.h5", 2, "a.h5"):
        with pytest.raises(lockstep.BadInput) as raised:
            fit(data, ranks=ranks)
        assert re.sub(r"^rank \d on \S+: ", "", str(raised.value)) == message.replace("a.h5", name)
    assert isinstance(pickle.loads(pickle.dumps(raised.value)), lockstep.BadInput)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_small_cap_does_not_fit(ranks):
    with pytest.raises(lockstep.DoesNotFit, match=r"^this does not fit: .*memory\.host=\d+MiB"):
        fit(host="8MiB", ranks=ranks)


def test_a_run_that_diverges_is_an_error():
    with pytest.raises(lockstep.Error, match="step") as raised:
        fit(learning_rate=1e30, epochs=5)
    assert type(raised.value) is lockstep.Error


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"epoch": 3}, "did you mean .*epochs"),
        ({"optimizer": object()}, "optimizer: a object is no number"),
        ({"ranks": 0}, "^ranks must be a number from 1 up"),
        ({"hosts": []}, "list of hosts is empty"),
        ({"model": 3}, "the model is a int"),
        ({"model": "resnet19"}, "resnet18"),
        ({"model": "absent.yaml"}, "absent.yaml"),
        ({"model": "a.pth"}, "weights='a.pth'"),
        ({"model": "resnet20", "preset": "resnet18"}, "given twice"),
        ({"train": None}, "train"),
        ({"validation": 0.2}, "set validation_split=0.2"),
        ({"device": "cuda:0"}, "set backend="),
        ({"freeze": ["layer"] * 20000}, "over 128 KiB"),
    ],
)
def test_a_bad_argument_is_named(keys, words):
    with pytest.raises(lockstep.BadInput, match=words):
        fit(**keys)


def test_the_same_call_finds_its_run_and_another_is_refused(capsys):
    before = bits(fit())
    assert bits(fit(restart=False)) == before and "changed" not in capsys.readouterr().err
    fit(restart=False, epochs=2)
    assert "the checkpoint: epochs (was 1, now 2)\n" in capsys.readouterr().err
    with pytest.raises(lockstep.BadInput, match="other data.*Use restart=True"):
        fit((X, Y[::-1]), restart=False)


def test_one_changed_value_is_other_data():
    masks, layers = (X[..., 0] > 128).astype("u1"), [{"conv": {"out": "classes", "kernel": 1}}]
    changed = X.copy()
    changed[33, 4, 1, 2] ^= 1
    for labels, model in (Y, LAYERS), (masks, layers):
        fit((X, labels), model)
        fit((X.copy(), labels), model, restart=False)
        with pytest.raises(lockstep.BadInput, match="other data"):
            fit((changed, labels), model, restart=False)


def test_a_run_is_not_taken_for_the_one_that_replaced_it():
    first, second = fit(), fit(epochs=2)
    assert (first.history[-1]["epoch"], second.history[-1]["epoch"]) == (1, 2)
    for use in first.weights, first.report, lambda: first.predict(X), lambda: fit(model=first):
        with pytest.raises(lockstep.Error, match="has been replaced"):
            use()


def test_quiet_prints_nothing(capsys):
    run = fit(quiet=True)
    run.predict(X)
    assert capsys.readouterr() == ("", "")


def test_a_plan_is_the_program_s_and_shows_as_a_table():
    keys = {"shape": (3, 32, 32), "classes": 10, "batch_size": 4096, "host": "8GiB"}
    plan = lockstep.plan("resnet20", gpu="t4", ranks=4, **keys)
    words = ["plan", "preset=resnet20", "--gpu", "t4", "--ranks", "4"]
    assert plan["fits"] and plan == json.loads(program(*words, "--json", **keys).stdout)
    assert repr(plan) == program(*words, **keys).stdout
    size = f"<td>{plan['device_bytes'] / 2**20:,.1f}</td></tr>"
    assert "<table>" in plan._repr_html_() and size in plan._repr_html_()
    small = lockstep.plan("resnet20", host="8MiB")
    assert not small["fits"] and "The smallest cap" in small._repr_html_()
    with pytest.raises(lockstep.BadInput, match="t4"):
        lockstep.plan("resnet20", gpu="t5")


def test_a_run_shows_as_its_report_in_which_names_stay_text():
    names = np.array(['"><script>', "b", "c"])
    run = fit((X, names[Y]), validation_split=0.25)
    shown = run._repr_html_()
    assert run.classes == list(names) and not (run.folder / "report.html").exists()
    assert shown.count("<") == 2
    assert html.unescape(shown.split('srcdoc="')[1].split('"')[0]) == run.report().read_text()


def test_answers_may_stay_on_disk_and_replace_nothing_unasked():
    run = fit()
    assert np.array_equal(np.load(run.predict_to("answers.npy", X)), run.predict(X))
    with pytest.raises(lockstep.BadInput, match="overwrite=True"):
        run.predict_to("answers.npy", X[:5])
    assert len(np.load(run.predict_to("answers.npy", X[:5], overwrite=True))) == 5
    assert run.predict_to("answers.csv", X).read_text().startswith("index,label,probability")


def test_only_a_model_loads():
    write_h5("data.h5", X, Y)
    for path in "data.h5", "absent.safetensors", ".":
        with pytest.raises(lockstep.BadInput):
            lockstep.load(path)
    run = fit()
    with pytest.raises(lockstep.BadInput, match=r"one sample, give data\[None\]"):
        run.predict(X[0])
    (run.folder / "summary.json").unlink()
    with pytest.raises(lockstep.BadInput, match="unfinished run.*checkpoint.safetensors"):
        lockstep.load(run.folder)


def test_a_model_of_format_1_loads():
    for path in (Path(__file__).parent.parent / "train/formats").glob("1/*.safetensors"):
        model = lockstep.load(path)
        assert model.weights() and len(model.classes) > 1
    assert model
