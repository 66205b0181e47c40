#!/usr/bin/env bash
# Run a one-node Slurm on 127.0.0.1 until this script is stopped. It prints "ready" when it is.
# Usage: slurm.sh FOLDER. Clients then need SLURM_CONF=FOLDER/slurm.conf.
# It needs root, and Debian's slurmctld, slurmd, slurm-client and munge.
set -euo pipefail
folder=$1
export PATH=$PATH:/usr/sbin SLURM_CONF=$folder/slurm.conf
mkdir -p "$folder"/{state,spool}
read -r controller_port node_port < <(python3 -c '
import socket
servers = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
print(*(server.getsockname()[1] for server in servers))')

cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=$controller_port
SlurmdPort=$node_port
SlurmUser=root
AuthInfo=socket=$folder/munge.socket,cred_expire=5
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
KillWait=1
ReturnToService=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=small Nodes=localhost Default=YES MaxTime=INFINITE State=UP
CONF

trap 'scancel --user=root || true; sleep 2; kill $(jobs -p); wait' EXIT
trap exit INT TERM
mungekey --create --keyfile="$folder/munge.key"
munged --foreground --force --socket="$folder/munge.socket" --key-file="$folder/munge.key" \
    --pid-file="$folder/munge.pid" --seed-file="$folder/munge.seed" &>"$folder/munged.log" &
sleep 1
slurmctld -D &>"$folder/slurmctld.log" &
slurmd -D -N localhost &>"$folder/slurmd.log" &
for _ in {1..30}; do
    sleep 1
    if [[ $(timeout 5 sinfo --noheader --format=%T 2>/dev/null) == idle ]]; then
        echo ready
        wait
    fi
done
tail "$folder"/*.log >&2
exit 1
