# Where experiments run: a few GPU hosts that share the folder /shared. This is an ordinary Ray launcher file.
#
#   ray up cluster.yaml           start Ray on the hosts
#   ray dashboard cluster.yaml    forward the job server to this machine, over SSH
#   tutti submit                  in another terminal

cluster_name: tutti
auth_mode: token

provider:
  type: local
  head_ip: gpu1.example.org
  worker_ips: [gpu2.example.org, gpu3.example.org]

auth:
  ssh_user: researcher

min_workers: 2
max_workers: 2

# Tutti's own settings.
metadata:
  store: /shared/tutti/store
  address: http://127.0.0.1:8265
  # tracking_uri: https://mlflow.example.org

# Every host runs Tutti from one environment on the shared folder, which you make once.
head_start_ray_commands:
  - source /shared/tutti/.venv/bin/activate && ray stop
  - >-
    source /shared/tutti/.venv/bin/activate && ulimit -n 65536 &&
    ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - source /shared/tutti/.venv/bin/activate && ray stop
  - >-
    source /shared/tutti/.venv/bin/activate && ulimit -n 65536 &&
    ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
