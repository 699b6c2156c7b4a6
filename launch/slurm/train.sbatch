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
readonly CPUS_PER_GPU=4 # a rank's main thread, its reader, and decoders

refuse() {
    echo "lockstep: error: $1" >&2
    exit 2
}

# field NAME KIND ID: what scontrol shows under that name, with times in seconds.
field() {
    SLURM_TIME_FORMAT=%s scontrol show "${@:2}" | sed -nE "s/(^|.* )$1 *= *([^ ]*).*/\2/p" | sed -n 1p
}

# Slurm gives a task one CPU unless asked. No #SBATCH line can ask for each GPU, as --cpus-per-gpu
# rules out --cpus-per-task and jobs without GPUs. So the job goes back once, to ask for more.
ask_for_cpus() {
    local wanted=$CPUS_PER_GPU all_cpus all_gpus
    [[ ${SLURM_RESTART_COUNT-0} == 0 && ! $(field CpusPerTres job "$job") ]] || return 0
    [[ ! $counted || ! ${SLURM_CPUS_PER_TASK-} ]] || return 0
    all_cpus=$(field CfgTRES node "$SLURMD_NODENAME" | sed -E 's/.*cpu=([0-9]+).*/\1/')
    all_gpus=$(field Gres node "$SLURMD_NODENAME" | sed 's/([^)]*)//g' |
        awk -v RS=, -F : '$1 == "gpu" { sum += $NF } END { print sum + 0 }')
    ((all_gpus * wanted <= all_cpus)) || wanted=$((all_cpus / all_gpus))
    wanted=$((wanted * SLURM_GPUS_ON_NODE / tasks * tasks))
    ((cpus < wanted)) || return 0

    trap '' TERM # which requeueing sends
    if scontrol requeuehold "$job"; then
        echo "lockstep: requeueing job $job to ask for $wanted CPUs a node; submit with --cpus-per-gpu to start at once"
        ! $restarts || touch "$unstarted" || true
        scontrol update JobId="$job" CPUsPerTask=$((wanted / tasks)) MinCPUsNode="$wanted" || true
        scontrol release "$job"
        exit $STOPPED
    fi
    trap - TERM
}

# With no task count, there is a task for each GPU, and they share the job's CPUs evenly.
place_on_gpus() {
    local counted=${SLURM_NTASKS-}${SLURM_NTASKS_PER_NODE-}${SLURM_NTASKS_PER_GPU-}
    local cpus tasks=1 ranks=$SLURM_GPUS_ON_NODE
    cpus=$(tr , '\n' <<<"$SLURM_JOB_CPUS_PER_NODE" | sed 's/(.*//' | sort -n | sed -n 1p)
    [[ ! $counted ]] || tasks=${SLURM_TASKS_PER_NODE%%[(,]*} ranks=$tasks
    ask_for_cpus
    ((cpus > ranks)) ||
        echo "lockstep: warning: $ranks ranks and their readers share $cpus CPUs a node; submit with --cpus-per-gpu $CPUS_PER_GPU" >&2
    options+=(--gpu-bind=none) # NCCL needs to see a rank's neighbours
    [[ ! $counted ]] || return 0
    options+=(--ntasks-per-node="$ranks")
    ((cpus >= ranks)) || options+=(--overcommit)
    cpus_per_task=$((cpus >= ranks ? cpus / ranks : 1))
    unset SLURM_CPUS_PER_GPU
}

# Whether Slurm has picked the job for pre-emption. One that it only suspended has that time too.
is_preempted() {
    local preempted suspended
    preempted=$(field PreemptTime job "$job") suspended=$(field SuspendTime job "$job")
    [[ $preempted =~ ^[0-9]+$ ]] && ((preempted > ${suspended/None/0}))
}

# In a GraceTime the ranks get TERM and this shell does not, and Slurm requeues no job that has ended
# by itself. Where the partition does not say what is to come, only waiting for it tells.
follow_preemption() {
    local mode=unknown
    [[ $(field PreemptType config) != *partition_prio ]] ||
        mode=$(field PreemptMode partition "$SLURM_JOB_PARTITION")
    case $mode in
    *REQUEUE*) requeue ;;
    *CANCEL*) echo "lockstep: job $job was pre-empted; submit it again to resume from its checkpoint" ;;
    *) until $ended_by_slurm; do sleep 1 || true; done ;;
    esac
}

requeue() {
    echo "lockstep: requeueing job $job, which will resume from its checkpoint"
    scontrol requeue "$job"
}

[[ ${SLURM_JOB_ID-} ]] || refuse "this is a batch script; submit it: sbatch $0 CONFIG"
(($#)) || refuse "no config; submit: sbatch train.sbatch CONFIG [KEY=VALUE...]"
[[ $1 != train || -e $1 ]] || shift # as launch/mpirun takes it
job=$SLURM_JOB_ID # which for an array's last task would mean the whole array
[[ ! ${SLURM_ARRAY_JOB_ID-} ]] || job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID

# --restart is for the first time that it trains, or each requeue would throw the work away.
arguments=() restarts=false unstarted=.lockstep-$job.unstarted
for argument; do
    if [[ $argument == --restart ]]; then
        [[ ${SLURM_RESTART_COUNT-0} == 0 || -e $unstarted ]] || continue
        restarts=true
    fi
    arguments+=("$argument")
done
rm -f "$unstarted"

options=(--mpi="${SLURM_MPI_TYPE-pmix}" --kill-on-bad-exit=1)
cpus_per_task=${SLURM_CPUS_PER_TASK-} # which srun does not inherit
[[ ! ${SLURM_GPUS_ON_NODE-} ]] || place_on_gpus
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
trap '' USR1

# Ranks that had only just started died of the signal, and had nothing to save.
((status != 128 + $(kill -l USR1))) || status=$STOPPED
((status != 128 + $(kill -l TERM))) || ! is_preempted || status=$STOPPED
# The ranks of a cancelled job may end before this shell hears of it.
if ((status == STOPPED)) && ! $ended_by_slurm && [[ $(field JobState job "$job") == RUNNING ]]; then
    if is_preempted; then follow_preemption; else requeue; fi
fi
exit "$status"
