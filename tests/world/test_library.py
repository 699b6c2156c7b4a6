import re

import numpy as np
from harness import BUILD, ROOT, images, launcher, run, train, write_h5
from samples import predictions, write_config


def test_it_exports_what_the_header_declares_and_no_more():
    header = re.sub(r"/\*.*?\*/", "", (ROOT / "include" / "lockstep.h").read_text(), flags=re.S)
    symbols = run("nm", "--dynamic", "--defined-only", "-j", BUILD / "liblockstep.so").stdout
    assert sorted(symbols.split()) == sorted(re.findall(r"(lockstep_\w+)\(", header))


def test_the_program_uses_only_the_public_api():
    objects = list((BUILD / "engine" / "cli").rglob("*.o"))
    needed = run("nm", "--undefined-only", "-j", *objects).stdout.split()
    assert "lockstep_train" in needed and not [name for name in needed if name.startswith("ls_")]


def test_two_jobs_in_a_caller_s_mpi_program(tmp_path):
    config = write_config(tmp_path, micro_batch=8, epochs=2)
    config.write_text(config.read_text().replace("model:\n", "model:\n  norm_group: 8\n"))
    inputs, _ = images(300, seed=2)
    (inputs.astype(np.float32) / 255).tofile(tmp_path / "samples")
    result = run(*launcher(3), BUILD / "tests" / "host_program", config, cwd=tmp_path)
    assert result.stdout + result.stderr == ""

    train(config, tmp_path / "program")
    model = tmp_path / "program" / "model.safetensors"
    expected = predictions(model, write_h5(tmp_path / "new.h5", inputs), tmp_path / "answers.h5")
    for job in [tmp_path / "job0", tmp_path / "job1"]:
        assert (job / model.name).read_bytes() == model.read_bytes()
        answers = np.fromfile(job / "answers", np.float32).reshape(expected.shape)
        np.testing.assert_allclose(answers, expected, atol=1e-5)
