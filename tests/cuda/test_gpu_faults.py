"""Trouble on a GPU host ends in one clear error, and the stand-in catches planted faults."""

import pytest
from gpus import standin
from harness import BUILD, PROGRAM, launcher, lockstep, refusal, run


def words(config, output):
    return ["train", config, f"output={output}", "backend=cuda", "threads=1", "steps=2"]


@pytest.mark.parametrize(
    ("fault", "ranks", "complaint"),
    [
        ("no_event_wait", 2, "a race: no event orders"),
        ("host_read", 1, "the host touched device memory"),
        ("mismatched_collectives", 2, "are in different collectives"),
    ],
)
@pytest.mark.slow
def test_a_fault_planted_in_training_is_caught(every_layer, tmp_path, fault, ranks, complaint):
    result = lockstep(*words(every_layer, tmp_path), ranks=ranks, env=standin(fault).env, status=70)
    assert complaint in result.stderr


@pytest.mark.parametrize(
    ("fault", "command", "complaint"),
    [
        ("no_barrier", "test_cuda_device", "ERROR: transpose"),
        ("short_workspace", "test_cuda_device", "wrote outside its arguments"),
        ("no_residual_gradient", "test_cuda_engines bf16 1", "ERROR: conv_grad "),
    ],
)
@pytest.mark.slow
def test_a_fault_planted_in_a_kernel_is_caught(fault, command, complaint):
    program, *arguments = command.split()
    result = run(BUILD / "tests" / "bin" / program, *arguments, env=standin(fault).env, status=1)
    assert complaint in result.stderr


def test_ranks_may_not_share_a_gpu(every_layer, tmp_path):
    env = standin(CUDA_VISIBLE_DEVICES="2,3").env
    message = refusal(*words(every_layer, tmp_path), ranks=3, env=env)
    assert "ranks 0 and 2 would share one GPU (GPU-00000000-0000-0000-0000-0000000000f2)" in message


def on_two_ranks(config, output, variables, status=0):
    """In `variables`, which are assignments for the shell, $RANK is the rank."""
    script = f'RANK=$OMPI_COMM_WORLD_RANK; {variables} exec "$@"'
    command = ["bash", "-c", script, "bash", PROGRAM, *words(config, output)]
    return run(*launcher(2), *command, env=standin().env, status=status)


def test_ranks_may_not_mix_kinds_of_gpu(every_layer, tmp_path):
    kinds = "GPUS=(a100 h100); LOCKSTEP_STANDIN_GPU=${GPUS[RANK]}"
    said = on_two_ranks(every_layer, tmp_path, kinds, status=2).stderr
    assert said.count("lockstep: error") == 1 and "use one kind of device" in said
    assert said.index("A100") < said.index("but rank 1") < said.index("H100")


@pytest.mark.slow
@pytest.mark.parametrize("slurm", ["", "SLURM_LOCALID=0", "SLURM_LOCALID=$RANK NCCL_P2P_DISABLE=1"])
def test_each_rank_may_see_only_its_own_gpu(every_layer, tmp_path, slurm):
    result = on_two_ranks(every_layer, tmp_path, f"CUDA_VISIBLE_DEVICES=$((3 - RANK)) {slurm}")
    assert result.stdout.count("(GPU 0)") + result.stderr.count("(GPU 0)") == 2


@pytest.mark.parametrize(
    "variables",
    [
        "SLURM_GPUS_PER_TASK=1 CUDA_VISIBLE_DEVICES=$RANK",
        "SLURM_LOCALID=$RANK CUDA_VISIBLE_DEVICES=$((2 * RANK)),$((2 * RANK + 1))",
    ],
)
def test_slurm_may_not_hide_a_ranks_neighbours(every_layer, tmp_path, variables):
    stderr = on_two_ranks(every_layer, tmp_path, variables, status=2).stderr
    assert stderr.count("use --gpus-per-node instead of --gpus-per-task") == 1
    assert not (tmp_path / "metrics.jsonl").exists()


@pytest.mark.slow
def test_slurm_may_show_the_ranks_the_same_gpus(every_layer, tmp_path):
    on_two_ranks(every_layer, tmp_path, "SLURM_LOCALID=$RANK CUDA_VISIBLE_DEVICES=1,3")


@pytest.mark.parametrize(
    ("variables", "settings", "status", "complaint"),
    [
        ({"CUDA_VISIBLE_DEVICES": ""}, [], 2, "no GPU is visible"),
        ({"LOCKSTEP_STANDIN_GPU": "t4"}, ["precision=bf16"], 2, "use precision=fp16"),
        ({"LOCKSTEP_STANDIN_FAIL": "cudaGetDeviceCount:1"}, [], 1, "update the driver"),
        ({"LOCKSTEP_STANDIN_MIB": "700"}, [], 3, "does not fit"),
    ],
)
def test_an_unfit_gpu_is_refused(every_layer, tmp_path, variables, settings, status, complaint):
    env = standin(**variables).env
    assert complaint in refusal(*words(every_layer, tmp_path), *settings, env=env, status=status)


@pytest.mark.parametrize(
    ("call", "status", "complaint"),
    [
        ("cudaEventCreateWithFlags:3", 1, "CUDA cannot create an event"),
        ("cudnnBackendFinalize:9", 1, "cuDNN cannot plan a convolution"),
        ("cudaMalloc:0", 3, "out of memory"),
        ("cudaHostAlloc:1", 3, "CUDA cannot pin"),
        ("cudaLaunchKernel:7", 1, "CMAKE_CUDA_ARCHITECTURES"),
        ("cudnnBackendExecute:100", 1, "cuDNN cannot run a convolution"),
        ("cudaGraphInstantiate:0", 3, "CUDA cannot build a graph"),
        ("kernel:1000", 1, "an illegal memory access"),
    ],
)
def test_a_failed_call_is_reported_and_leaks_nothing(
    every_layer, tmp_path, call, status, complaint
):
    env = standin(LOCKSTEP_STANDIN_FAIL=call).env
    message = refusal(*words(every_layer, tmp_path), env=env, status=status)
    assert complaint in message and "stand-in:" not in message


def test_a_build_for_another_gpu_is_not_blamed_on_an_engine(every_layer, tmp_path):
    env = standin(LOCKSTEP_STANDIN_FAIL="cudaLaunchKernel:0").env
    message = refusal(*words(every_layer, tmp_path), env=env, status=1)
    assert "CMAKE_CUDA_ARCHITECTURES" in message and "ban_engines" not in message


@pytest.mark.parametrize(
    "call", ["ncclCommInitRankConfig:1:1", "ncclAllReduce:14:1", "kernel:900:0"]
)
@pytest.mark.slow
def test_a_failure_on_one_rank_ends_the_job(every_layer, tmp_path, call):
    env = standin(LOCKSTEP_STANDIN_FAIL=call).env
    stderr = lockstep(*words(every_layer, tmp_path), ranks=2, env=env, status=1, timeout=60).stderr
    assert ("an illegal memory access" if "kernel" in call else "NCCL cannot") in stderr
