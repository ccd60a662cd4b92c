# Where experiments run: a few GPU hosts that share the folder /shared. This is an ordinary Ray launcher file.
#
#   ray up cluster.yaml           start Ray on the hosts
#   ray dashboard cluster.yaml    forward the job server to this machine, over SSH
#   tutti submit                  in another terminal
#
# `ray down` alone does not find the environment, and would leave Ray running. To stop it:
#
#   ray exec cluster.yaml '/shared/tutti/.venv/bin/ray stop' && ray down cluster.yaml

cluster_name: tutti
auth_mode: token

provider:
  type: local
  head_ip: gpu1.example.org
  worker_ips: [gpu2.example.org, gpu3.example.org]

auth:
  ssh_user: researcher
  # Ray copies this key to the head, which starts the other hosts with it. So make one for this alone.
  ssh_private_key: ~/.ssh/tutti

# Tutti's own settings.
metadata:
  store: /shared/tutti/store
  address: http://127.0.0.1:8265
  # tracking_uri: https://mlflow.example.org

# Every host runs Tutti from one environment on the shared folder, which you make once.
# Version 2 of Ray's autoscaler counts the head among the workers, and would leave one host out.
head_start_ray_commands:
  - source /shared/tutti/.venv/bin/activate && ray stop
  - >-
    source /shared/tutti/.venv/bin/activate && ulimit -n hard &&
    RAY_enable_autoscaler_v2=0 RAY_USAGE_STATS_REPORT_URL=file:///dev/null
    ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml

# The head's address is taken from its SSH connection, since Ray's own $RAY_HEAD_IP is 127.0.1.1 on Debian and Ubuntu.
worker_start_ray_commands:
  - source /shared/tutti/.venv/bin/activate && ray stop
  - >-
    source /shared/tutti/.venv/bin/activate && ulimit -n hard &&
    ray start --address=${SSH_CLIENT%% *}:6379 --disable-usage-stats
