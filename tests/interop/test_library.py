import re

import numpy as np
from harness import BUILD, ROOT, images, launcher, lockstep, run, train, write_h5
from samples import predictions, write_config


def test_it_exports_what_the_header_declares_and_no_more():
    header = re.sub(r"/\*.*?\*/", "", (ROOT / "include" / "lockstep.h").read_text(), flags=re.S)
    symbols = run("nm", "--dynamic", "--defined-only", "-j", BUILD / "liblockstep.so").stdout
    assert sorted(symbols.split()) == sorted(re.findall(r"(lockstep_\w+)\(", header))


def test_the_program_uses_only_the_public_api():
    objects = list((BUILD / "engine" / "cli").rglob("*.o"))
    needed = run("nm", "--undefined-only", "-j", *objects).stdout.split()
    assert "lockstep_train" in needed and not [name for name in needed if name.startswith("ls_")]


def turkish(folder):
    """A locale with a decimal comma, in which the lower case of I is not i."""
    run("localedef", "-i", "tr_TR", "-f", "ISO-8859-9", folder / "tr_TR")
    return {"LOCPATH": str(folder), "LC_ALL": "tr_TR"}


def assert_as_the_program_does(folder):
    def program(*words):
        return lockstep(*words, cwd=folder).stdout

    job, model = folder / "job1", "job1/model.safetensors"
    kept = {path.name: path.read_bytes() for path in job.iterdir() if path.is_file()}
    program("pack", "table.csv", "--out", "job1/table.h5")
    program("predict", model, "new.h5", "--out", "job1/answers.csv")
    program("export", model, "--out", "job1/model.onnx")
    program("report", "job1", "--out", "job1/page.html")
    for name in ("table.h5", "answers.csv", "model.onnx", "page.html"):
        assert (job / name).read_bytes() == kept[name], name
    assert program("inspect", "job1/table.h5") == kept["inspect.txt"].decode()
    assert program("eval", model, "new.h5") == kept["eval.txt"].decode()


def test_two_jobs_in_a_caller_s_mpi_program_and_locale(tmp_path):
    config = write_config(tmp_path, micro_batch=8, epochs=2)
    config.write_text(config.read_text().replace("model:\n", "model:\n  norm_group: 8\n"))
    inputs, labels = images(300, seed=2)
    write_h5(tmp_path / "new.h5", inputs, labels)
    (tmp_path / "table.csv").write_text("ID,x,SENTIMENT\n1,0.5,a\n2,1.25e1,b\n")
    (inputs.astype(np.float32) / 255).tofile(tmp_path / "samples")
    program = BUILD / "tests" / "host_program"
    result = run(*launcher(3), program, config, cwd=tmp_path, env=turkish(tmp_path))
    assert result.stdout + result.stderr == ""

    train(config, tmp_path / "program")
    model = tmp_path / "program" / "model.safetensors"
    expected = predictions(model, tmp_path / "new.h5", tmp_path / "answers.h5")
    for job in [tmp_path / "job0", tmp_path / "job1"]:
        assert (job / model.name).read_bytes() == model.read_bytes()
        answers = np.fromfile(job / "answers", np.float32).reshape(expected.shape)
        np.testing.assert_allclose(answers, expected, atol=1e-5)
    assert_as_the_program_does(tmp_path)
