"""Ray's real autoscaler, with the provider that starts its nodes on the head's own host."""

import secrets

from tests.cluster.hosts import HOME

HEAD_ID = "fffffffffffffffffffffffffffffffffffffffffffffffffff00000"
LAUNCHER = """
cluster_name: growing
max_workers: 2
provider:
  type: external  # Under its own name it needs a file of defaults, which Ray's wheel lacks.
  module: ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider
  use_node_id_as_ip: true
  disable_node_updaters: true
  disable_launch_config_check: true
head_node_type: ray.head.default
available_node_types:
  ray.head.default: {resources: {CPU: 0}, node_config: {}, max_workers: 0}
  small: {resources: {CPU: 1}, node_config: {}, max_workers: 1}
  large: {resources: {CPU: 2}, node_config: {}, max_workers: 1}
auth: {}
docker: {}
file_mounts: {}
cluster_synced_files: []
initialization_commands: []
setup_commands: []
head_setup_commands: []
worker_setup_commands: []
head_start_ray_commands: []
worker_start_ray_commands: []
"""


def test_a_sweep_starts_the_nodes_that_it_needs(site):
    toy = site.toy("sweep: {kind: train, grid: {seed: [1, 2]}, resources: {cpus: 2}}")
    (toy.folder / "cluster.yaml").write_text(LAUNCHER)
    site.write(f"{HOME}/.ray/auth_token", secrets.token_hex(), 0o600)
    head = site.host("gpu1")
    scaling = f"RAY_enable_autoscaler_v2=1 RAY_CLOUD_INSTANCE_ID={HEAD_ID} RAY_NODE_TYPE_NAME=ray.head.default"
    options = "--num-cpus=0 --include-dashboard=false --autoscaling-config=/shared/toy/cluster.yaml"
    head.run(f"RAY_FAKE_CLUSTER=1 {scaling} ray start --head {options}")
    assert "on up to 3 cores" in head.run("tutti run --address auto --autoscaler cluster.yaml", "/shared/toy")
    assert "1 large" in head.run("ray status")
