#!/usr/bin/env bash
# Runs an experiment on a Ray cluster that lives inside a Slurm allocation. With Tutti's environment active:
#
#   sbatch --nodes=2 --gpus-per-node=4 --cpus-per-task=16 recipes/slurm.sbatch experiments.yaml [OPTION...]
#
# The store and the data must be on a folder that the nodes share. Two minutes before the time limit the members save
# checkpoints and the job is requeued. It then goes on where it stopped, or after pre-emption from the last checkpoint.
#
#SBATCH --job-name=tutti
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -euo pipefail

RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
RAY_TMPDIR=$(mktemp -d /tmp/tutti-XXXXXXXX) # It holds sockets, whose paths must be short.
export RAY_AUTH_TOKEN RAY_TMPDIR RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=file:///dev/null
# Ray watches the whole node's memory, and would kill this job's workers for what another job uses.
export RAY_memory_monitor_refresh_ms=0

# Another job may share a node, so the system chooses every port.
start_ray() {
  exec ray start --block --object-store-memory=200000000 --min-worker-port=0 --max-worker-port=0 \
    --dashboard-agent-listen-port=0 "$@"
}

# Left alone, Ray would count the whole node's cores, GPUs and memory. Each node's share can be different.
start_node() {
  local megabytes=${SLURM_MEM_PER_NODE:-0} gpus=${SLURM_GPUS_ON_NODE:-0} memory=()
  ((megabytes)) || megabytes=$((${SLURM_MEM_PER_CPU:-0} * SLURM_CPUS_PER_TASK + ${SLURM_MEM_PER_GPU:-0} * gpus))
  ((megabytes)) && memory=(--memory=$((megabytes * 900000)))
  mkdir -p -m 700 "$RAY_TMPDIR"
  start_ray --address="$1" --num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="$gpus" "${memory[@]}"
}

has_all_nodes() {
  python - "$address" "$SLURM_JOB_NUM_NODES" <<'PYTHON'
import sys, ray
ray.init(sys.argv[1], logging_level="ERROR")
sys.exit(sum(node["Alive"] and "CPU" in node["Resources"] for node in ray.nodes()) < int(sys.argv[2]))
PYTHON
}

await() {
  until "$@"; do
    if ((SECONDS > 600)) || ! kill -0 "${rays[-1]}" 2>/dev/null; then
      echo "Ray did not start on all $SLURM_JOB_NUM_NODES nodes. It said:" >&2
      cat "$log" >&2
      exit 1
    fi
    sleep 2
  done
}

stop() {
  set +e
  trap - EXIT
  [[ $run ]] && kill "$run" && wait "$run" # The members save checkpoints.
  kill "${rays[@]}"
  wait
  srun --overlap rm -rf "$RAY_TMPDIR" || rm -rf "$RAY_TMPDIR"
} 2>/dev/null

rays=() run='' log=$RAY_TMPDIR/log
trap stop EXIT
trap 'stop; scontrol requeue "$SLURM_JOB_ID"; exit' USR1

# The head runs no steps. It probes the cloud providers' metadata addresses unless its home holds this file.
echo '{}' >"$RAY_TMPDIR/ray_bootstrap_config.yaml"
port=$(python -c 'import socket; print(socket.create_server(("", 0)).getsockname()[1])')
HOME=$RAY_TMPDIR start_ray --head --port=0 --ray-client-server-port="$port" --include-dashboard=false \
  --num-cpus=0 --num-gpus=0 &>>"$log" &
rays+=($!)
await test -s "$RAY_TMPDIR/ray/ray_current_cluster"
address=$(<"$RAY_TMPDIR/ray/ray_current_cluster")

srun --cpus-per-task="$SLURM_CPUS_PER_TASK" bash -c "$(declare -f start_ray start_node); start_node $address" &>>"$log" &
rays+=($!)
await has_all_nodes

tutti run "$@" --address "$address" &
run=$!
wait "$run"
