#!/usr/bin/env bash
# Trains under Slurm until the run is finished, requeueing itself at each time limit.
#
#   sbatch [SBATCH OPTION...] launch/slurm/train.sbatch CONFIG [KEY=VALUE...] [--restart]
#
# Options given to sbatch replace those below. LOCKSTEP_SRUN_OPTIONS is added to srun's.
#
#SBATCH --job-name=lockstep
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=USR1@120
set -euo pipefail

readonly STOPPED=75

refuse() {
    echo "lockstep: error: $1" >&2
    exit 2
}

[[ ${SLURM_JOB_ID-} ]] || refuse "this is a batch script; submit it: sbatch $0 CONFIG"
(($#)) || refuse "no config; submit: sbatch train.sbatch CONFIG [KEY=VALUE...]"
[[ $1 != train || -e $1 ]] || shift # as launch/mpirun takes it

# --restart is for the first start only, or each requeue would throw the work away.
arguments=()
for argument; do
    [[ $argument == --restart && ${SLURM_RESTART_COUNT-0} != 0 ]] || arguments+=("$argument")
done

options=(--mpi="${SLURM_MPI_TYPE-pmix}" --kill-on-bad-exit=1)
cpus_per_task=${SLURM_CPUS_PER_TASK-} # which srun does not inherit
if [[ ${SLURM_GPUS_ON_NODE-} ]]; then
    options+=(--gpu-bind=none) # NCCL needs to see a rank's neighbours
    if [[ ! ${SLURM_NTASKS-}${SLURM_NTASKS_PER_NODE-}${SLURM_NTASKS_PER_GPU-} ]]; then
        options+=(--ntasks-per-node="$SLURM_GPUS_ON_NODE" --overcommit)
        cpus_per_task=''
    fi
fi
[[ ! $cpus_per_task ]] || options+=(--cpus-per-task="$cpus_per_task")
read -ra added <<<"${LOCKSTEP_SRUN_OPTIONS-}"

# TERM means that Slurm is ending the job, and knows whether to requeue it. It reaches the ranks
# directly, and this shell only has to outlive them.
ended_by_slurm=false
trap 'ended_by_slurm=true' TERM
srun "${options[@]}" "${added[@]}" lockstep train "${arguments[@]}" &
step=$!
trap 'kill -USR1 $step' USR1
while :; do
    wait "$step" && status=0 || status=$?
    kill -0 "$step" 2>/dev/null || break
done

# Ranks that had only just started died of the signal, and had nothing to save.
((status != 128 + $(kill -l USR1))) || status=$STOPPED
if ((status == STOPPED)) && ! $ended_by_slurm; then
    echo "lockstep: requeueing job $SLURM_JOB_ID, which will resume from its checkpoint"
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
