"""The other tests mean something only if the hosts are as awkward as real ones."""


def test_hosts_share_only_a_network_and_a_folder_that_remembers_absent_names(site):
    one, other = site.host("gpu1"), site.host("gpu2")
    assert one.run("getent hosts $(hostname) gpu2").split() == ["127.0.1.1", "gpu1", other.address, "gpu2"]
    assert "Read-only" in one.run("touch /shared/tutti/.venv/mine", status=1)

    one.run("test ! -e /shared/new && touch /tmp/mine")
    other.run("mkdir /shared/new && test ! -e /tmp/mine")
    assert one.run("test ! -e /shared/new && ls /shared && test -e /shared/new").split() == ["new", "tutti"]
