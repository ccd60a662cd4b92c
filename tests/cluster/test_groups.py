"""Work that spans hosts, whose own names resolve to 127.0.1.1."""

import json
import re
import secrets
import time

from tests.cluster.hosts import ADDRESSES, HOME
from tests.cluster.watching import Training

HEAD = f"{ADDRESSES['gpu1']}:6379"
INTERVAL = 20
PAIR = f"""pair: {{kind: train, updates: 300, batch_tokens: 100, dropout: 0.1, checkpoint_every: {INTERVAL},
                  resources: {{workers: 2}}}}"""


def cluster(site, cpus=1):
    site.write(f"{HOME}/.ray/auth_token", secrets.token_hex(), 0o600)
    head = site.host("gpu1")
    head.run(f"ray start --head --num-cpus={cpus} --include-dashboard=false")
    return head, joining(site, "gpu2", cpus)


def joining(site, name, cpus=1):
    host = site.host(name)
    host.run(f"ray start --address={HEAD} --num-cpus={cpus}")
    return host


def test_a_member_loses_a_host_and_ends_with_the_weights_of_an_undisturbed_run(site):
    toy = site.toy(PAIR)
    head, other = cluster(site)
    run = head.start("tutti run --address auto", "run", "/shared/toy")
    training = Training(toy.store, 300)
    done = training.passes(2 * INTERVAL)
    other.lose()
    lost = time.monotonic()
    joining(site, "gpu3")
    assert training.resumes_at() > done - INTERVAL
    print(f"Training went on {time.monotonic() - lost:.0f} seconds after the host was lost.")
    assert run.wait(900) == 0
    assert re.search(r"Its worker on gpu2 was lost.*Trying again", site.log("run"))

    head.run("tutti run --address auto --store calm", "/shared/toy")
    (disturbed,), (calm,) = (toy.folder.glob(f"{store}/steps/*/weights.safetensors") for store in (".tutti", "calm"))
    assert disturbed.read_bytes() == calm.read_bytes()


def test_a_group_waits_for_one_node_and_small_steps_do_not_overtake_it(site):
    head, _ = cluster(site, cpus=3)
    seen = json.loads(head.run("python -m tests.cluster.crowding /shared/store").splitlines()[-1])
    assert len(seen["hosts"]) == 1
    assert seen["small_began"] > seen["first_ended"]


def test_the_doctor_checks_every_node_the_store_and_an_all_reduce(site):
    head, _ = cluster(site)
    found = json.loads(head.run("tutti doctor --address auto --store /shared/store --json 2>/dev/null"))
    assert [(node["name"], node["problems"]) for node in found["nodes"]] == [("gpu1", []), ("gpu2", [])]
    assert found["all_reduce"]["ranks"] == found["store"]["nodes"] == 2
    assert [path.name for path in site.shared.iterdir()] == ["tutti"]

    site.host("gpu3").run(f"ray start --address={HEAD} --num-cpus=1 --num-gpus=1")
    report = head.run("tutti doctor --address auto --store /tmp/store", status=1)
    assert "Computing on gpu3: The GPU cannot be used" in report
    assert "The store on gpu2: It does not see /tmp" in report
    assert report.count("problem:") == 3
