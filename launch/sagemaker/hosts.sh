# shellcheck shell=bash disable=SC2154
# How the hosts of a SageMaker job meet, and how they part. Sourced by entrypoint.
#
# The first host leads: it runs mpirun, and holds a "line" to each follower, an ssh session that
# lasts as long as the job. Up the line comes a request to stop. Down it goes the verdict: the exit
# status and the reason, a line each. A line that closes without one means that the leader is gone.

readonly PATIENCE=${LOCKSTEP_START_SECONDS-1200}

# await WHAT COMMAND...: hosts start in any order, and their names resolve later still.
await() {
    local told=false
    until "${@:2}" 2>"$scratch/attempt"; do
        ((SECONDS < PATIENCE)) ||
            finish 1 "$current waited ${PATIENCE}s for $1; check that the job's security group lets its hosts reach each other. $(tail -n 1 "$scratch/attempt")"
        $told || echo "lockstep: waiting for $1"
        told=true
        sleep 0.5
    done
}

fetch_job_key() {
    ssh-keyscan -T 5 -t ed25519 "$leader" | cut -d ' ' -f 2- | grep . >"$scratch/authorized_keys"
}

# The job's key is root's own, if there is one. Otherwise the leader makes one and shows it as its
# host key, where the followers read the public half. The private half never leaves the leader.
choose_keys() {
    local key
    job_key='' host_keys=()
    for key in ~root/.ssh/id_{rsa,ecdsa,ed25519}; do
        [[ ! -f $key ]] || job_key=$key
    done
    for key in /etc/ssh/ssh_host_*_key; do
        [[ ! -f $key ]] || host_keys+=("$key")
    done
    ssh-keygen -q -t ed25519 -N '' -f "$scratch/key"
    ((${#host_keys[@]})) || host_keys=("$scratch/key")

    if [[ $job_key ]]; then
        ssh-keygen -y -P '' -f "$job_key" >"$scratch/authorized_keys" ||
            finish 2 "cannot use $job_key; it must have mode 600 and no passphrase"
    elif [[ $current == "$leader" ]]; then
        job_key=$scratch/key host_keys=("$scratch/key")
    else
        await "$leader to start" fetch_job_key
    fi
}

start_sshd() {
    choose_keys
    printf 'HostKey %s\n' "${host_keys[@]}" >"$scratch/sshd_config"
    cat >>"$scratch/sshd_config" <<CONFIG
AllowUsers root
AuthenticationMethods publickey
AuthorizedKeysFile $scratch/authorized_keys
StrictModes no
DisableForwarding yes
ClientAliveInterval 5
ClientAliveCountMax 12
PidFile $scratch/sshd.pid
SetEnv LOCKSTEP_HOST=$current NCCL_HOSTID=$current lockstep_scratch=$scratch
CONFIG
    mkdir -p /run/sshd
    setpriv --pdeathsig TERM /usr/sbin/sshd -D -f "$scratch/sshd_config" -E "$scratch/sshd.log" &
    until [[ -s $scratch/sshd.pid ]]; do
        kill -0 $! 2>/dev/null || finish 1 "sshd did not start on $current: $(tail -n 2 "$scratch/sshd.log")"
        sleep 0.05
    done
}

# The follower's end of its line.
hold_line() {
    local scratch=${lockstep_scratch:?}
    cat "$scratch/requests" &
    touch "$scratch/joined"
    head -n 2 >"$scratch/verdict.partial"
    mv "$scratch/verdict.partial" "$scratch/verdict"
    kill $!
}

follow() {
    local requests status
    mkfifo "$scratch/requests"
    exec {requests}<>"$scratch/requests"
    start_sshd
    await "$leader to call" test -e "$scratch/joined"
    trap 'echo stop >&$requests' TERM INT USR1
    until [[ -e $scratch/verdict ]]; do sleep 0.2 || true; done
    read -r status <"$scratch/verdict" || finish 1 "$leader, which leads the job, died or was cut off; see its log"
    finish "$status" "$(tail -n +2 "$scratch/verdict")"
}

call_followers() {
    local host line
    start_sshd
    cat >"$scratch/ssh_config" <<CONFIG
User root
IdentityFile $job_key
IdentitiesOnly yes
BatchMode yes
StrictHostKeyChecking accept-new
UserKnownHostsFile $scratch/known_hosts
ConnectTimeout 5
ServerAliveInterval 5
ServerAliveCountMax 12
LogLevel ERROR
CONFIG
    for host in "${hosts[@]:1}"; do
        await "$host to start" ssh -n -F "$scratch/ssh_config" "$host" true
        exec {line}> >(
            # A session of its own, so that a signal to the process group leaves it for the verdict.
            trap '' TERM INT USR1
            setsid ssh -F "$scratch/ssh_config" "$host" \
                "bash -c $(printf %q "$(declare -f hold_line); hold_line")" |
                while read -r _; do kill -USR1 $$; done
        )
        lines+=("$line") line_holders+=($!)
    done
}

# announce STATUS REASON: waits a while for the followers to have heard.
announce() {
    local line deadline=$((SECONDS + 5))
    for line in "${lines[@]}"; do
        (printf '%s\n' "$1" "${2//$'\n'/ }" >&"$line") 2>/dev/null || true
    done
    while ((${#line_holders[@]} && SECONDS < deadline)) && kill -0 "${line_holders[@]}" 2>/dev/null; do
        sleep 0.1
    done
}
