#!/usr/bin/env bash
# Runs an experiment on a Ray cluster that lives inside a Slurm allocation. With Tutti's environment active:
#
#   sbatch --nodes=2 --gpus-per-node=4 --cpus-per-task=16 recipes/slurm.sbatch experiments.yaml [OPTION...]
#
# The store and the data must be on a folder that the nodes share. Two minutes before the time limit the members save
# checkpoints and the job is requeued. It then goes on where it stopped, as it does after pre-emption.
#
#SBATCH --job-name=tutti
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -euo pipefail

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$(python -c 'import socket; print(socket.create_server(("", 0)).getsockname()[1])')
address=${nodes[0]}:$port

RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=file:///dev/null
export RAY_TMPDIR=/tmp/tutti-$SLURM_JOB_ID

# Left alone, Ray would count the whole node's cores, GPUs and memory.
megabytes=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * SLURM_CPUS_PER_TASK))}
limits=(--num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="${SLURM_GPUS_ON_NODE:-0}" --object-store-memory=200000000)
if ((megabytes)); then limits+=(--memory=$((megabytes * 900000))); fi

start() {
  local node=$1
  shift
  # Ray probes the cloud providers' metadata addresses unless its home holds this file.
  # shellcheck disable=SC2016
  srun --nodes=1 --ntasks=1 --nodelist="$node" --cpus-per-task="$SLURM_CPUS_PER_TASK" bash -c '
    mkdir -p -m 700 "$RAY_TMPDIR" && echo "{}" >"$RAY_TMPDIR/ray_bootstrap_config.yaml"
    HOME=$RAY_TMPDIR exec ray start --block "$@" >/dev/null' ray "${limits[@]}" "$@" &
  rays+=($!)
}

await_nodes() {
  for _ in {1..60}; do
    if python - "$address" "$1" 2>/dev/null <<'PYTHON'; then return; fi
import socket, sys, ray
socket.create_connection(sys.argv[1].rsplit(":", 1), timeout=5)
ray.init(sys.argv[1], logging_level="ERROR")
sys.exit(sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[2]))
PYTHON
    sleep 2
  done
  echo "Ray did not start on $1 nodes." >&2
  exit 1
}

rays=()
trap 'kill "${rays[@]}" 2>/dev/null || true; wait' EXIT
start "${nodes[0]}" --head --port="$port" --include-dashboard=false
await_nodes 1
for node in "${nodes[@]:1}"; do start "$node" --address="$address"; done
await_nodes "${#nodes[@]}"

tutti run "$@" --address "$address" &
run=$!
trap 'kill "$run"; wait "$run" || true; scontrol requeue "$SLURM_JOB_ID"; exit' USR1
wait "$run"
