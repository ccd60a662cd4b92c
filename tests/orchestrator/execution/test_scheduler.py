"""The scheduler on a real, embedded Ray, with stand-in jobs."""

import os
import shutil
from contextlib import closing
from itertools import combinations
from unittest.mock import patch

import psutil
import pytest
from rich.console import Console

from tests.support.stand_ins import COPY, DIE, FREEZE, LOAD, QUARREL, RAISE, RANKS, SLEEP, SQUARES
from tests.support.toy import wait_for
from tutti.jobs.errors import InputError
from tutti.jobs.files import read_json
from tutti.jobs.work import EVENTS
from tutti.orchestrator.execution import privacy
from tutti.orchestrator.execution.autoscaling import possible_nodes
from tutti.orchestrator.execution.capacity import breadth
from tutti.orchestrator.execution.progress import Progress
from tutti.orchestrator.execution.states import State
from tutti.orchestrator.planning.graph import Graph, Resources
from tutti.orchestrator.store.steps import Store


@pytest.fixture(scope="module")
def ray_cluster():
    with patch.dict(os.environ, RAY_OVERRIDE_RESOURCES='{"GPU": 2}'):
        privacy.confine_ray()
        from tutti.orchestrator.execution import cluster

        with cluster.embedded(cpus=3):
            yield


@pytest.fixture
def graph(ray_cluster, tmp_path):
    store = Store(tmp_path / "store")
    store.create()
    return Graph(store)


@pytest.fixture
def calls(tmp_path):
    return tmp_path / "calls"


def scheduler_of(graph, possible=()):
    from tutti.orchestrator.execution.pool import Pool
    from tutti.orchestrator.execution.scheduler import Scheduler

    steps = list(graph.steps.values())
    scheduler = Scheduler(graph.store, Pool(graph.store.root, possible), breadth(steps), Progress(Console()))
    scheduler.add(steps)
    return scheduler


def finish(*schedulers):
    try:
        while any(scheduler.open for scheduler in schedulers):
            for scheduler in schedulers:
                scheduler.advance()
    finally:
        for scheduler in schedulers:
            scheduler.close()
    return {run.step.label: run for run in schedulers[0].runs.values()}


def test_the_longest_chain_starts_first_and_one_actor_serves_all(graph):
    whole = Resources(gpus=0, cpus=3)
    short = graph.add(SLEEP, "short", resources=whole, cost=5, name="short")
    head = graph.add(SLEEP, "head", resources=whole, cost=1, name="head")
    tail = graph.add(SLEEP, "tail", resources=whole, cost=10, name="tail", after=[head])
    finish(scheduler_of(graph))
    traces = [read_json(folder / "trace.json") for folder in (head, tail, short)]
    assert sorted(traces, key=lambda trace: trace["start"]) == traces
    assert len({trace["pid"] for trace in traces}) == 1
    assert {(trace["threads"], trace["gpus"]) for trace in traces} == {("3", "")}


def test_no_gpu_is_booked_twice_and_halves_share_one(graph):
    shares = [1, 0.5, 1, 0.5, 1]
    folders = [
        graph.add(SLEEP, str(index), resources=Resources(gpus=share), name=index, seconds=0.4)
        for index, share in enumerate(shares)
    ]
    finish(scheduler_of(graph))
    traces = [read_json(folder / "trace.json") for folder in folders]
    assert [trace["share"] for trace in traces] == shares
    assert {trace["gpus"] for trace in traces} <= {"0", "1"}
    for one, other in combinations(traces, 2):
        if one["gpus"] == other["gpus"] and one["start"] < other["end"] and other["start"] < one["end"]:
            assert one["share"] + other["share"] <= 1


def test_a_group_has_one_rank_for_each_gpu(graph, calls):
    graph.add(RANKS, "group", resources=Resources(gpus=2), calls=str(calls))
    assert finish(scheduler_of(graph))["group"].state is State.DONE
    lines = sorted(line.split() for line in calls.read_text().splitlines())
    assert [line[:2] for line in lines] == [["0", "2"], ["1", "2"]]
    assert lines[0][2] == lines[1][2] != "None"


@pytest.mark.parametrize("first", ["waits", "complains"])
def test_a_rank_that_fails_ends_its_group_with_its_own_error(graph, calls, first):
    graph.add(QUARREL, "group", resources=Resources(workers=2), calls=str(calls), first=first)
    assert finish(scheduler_of(graph))["group"].failure.message == "ZeroDivisionError: a bug"
    workers = calls.read_text().split()
    assert len(workers) == 2
    wait_for(lambda: not any(psutil.pid_exists(int(pid)) for pid in workers), 60)


def test_an_actor_keeps_a_model_between_shards_and_not_between_steps(graph, calls):
    for shards in (2, 3):
        graph.add(LOAD, f"{shards} shards", resources=Resources(cpus=3), calls=str(calls), shards=shards)
    finish(scheduler_of(graph))
    first, second = calls.read_text().split()
    assert first == second


@pytest.mark.parametrize(("gpus", "workers"), [(1, 2), (0.5, 2), (4, 2), (2, 1), (1.5, None)])
def test_workers_that_would_share_a_card_or_leave_one_idle_are_refused(gpus, workers):
    with pytest.raises(ValueError, match="has a card to itself"):
        Resources(gpus=gpus, workers=workers)


@pytest.mark.parametrize(
    "resources", [Resources(gpus=3), Resources(workers=3), Resources(cpus=4), Resources(memory=1e6)]
)
def test_a_request_that_no_node_can_meet_is_refused(graph, calls, resources):
    graph.add(RANKS, "greedy", resources=resources, calls=str(calls))
    with pytest.raises(InputError, match=r"'greedy' asks for .* which the nodes cannot give"):
        scheduler_of(graph)


def test_a_request_that_an_autoscaler_can_meet_waits_for_its_node(graph, calls, tmp_path):
    launcher = tmp_path / "cluster.yaml"
    types = "{head: {resources: {CPU: 3}}, big: {resources: {CPU: 8, GPU: 4}, max_workers: 2, node_config: {}}}"
    launcher.write_text(f"{{max_workers: 9, head_node_type: head, available_node_types: {types}}}")
    possible = possible_nodes(launcher)
    assert [node[:2] for node in possible] == [(3, 0), (8, 4), (8, 4)]
    folder = graph.add(RANKS, "greedy", resources=Resources(gpus=8), calls=str(calls))
    with closing(scheduler_of(graph, possible)) as scheduler:
        scheduler.advance()
        assert scheduler.runs[folder.name].state is State.WAITING
        assert [group.booking.workers for group in scheduler.pool.starting] == [8]


def test_a_file_edited_after_planning_leaves_no_result_under_the_old_key(graph, tmp_path):
    (path := tmp_path / "mine.py").write_text("before")
    folder = graph.add(SLEEP, "reader", name=path)
    path.write_text("after")
    assert "mine.py: This file has changed" in finish(scheduler_of(graph))["reader"].failure.message
    assert not folder.exists()


def test_finished_shards_survive_a_failure(graph, calls, tmp_path):
    poison = tmp_path / "poison"
    poison.touch()
    one_at_a_time = Resources(cpus=3)
    folder = graph.add(SQUARES, "squares", resources=one_at_a_time, count=6, calls=str(calls), poison=str(poison))
    assert "three is poisoned" in finish(scheduler_of(graph))["squares"].failure.message
    assert not folder.exists()
    poison.unlink()
    finish(scheduler_of(graph))
    assert (folder / "sum").read_text() == "55"
    assert calls.read_text().split() == ["0", "1", "2", "3", "3", "4", "5"]
    assert not (folder / "scratch").exists()


def test_a_step_in_shards_ends_before_its_equal_begins(graph, calls):
    for count in (2, 3):
        graph.add(SQUARES, f"{count} squares", resources=Resources(cpus=3), count=count, calls=str(calls))
    finish(scheduler_of(graph))
    first, second = (read_json(graph.store.folder(key) / "step.json") for key in graph.steps)
    assert first["finished"] < second["started"]


def test_a_bug_is_not_retried_and_skips_only_its_dependants(graph, calls):
    broken = graph.add(RAISE, "broken", calls=str(calls))
    child = graph.add(SLEEP, "child", name="child", after=[broken])
    graph.add(SLEEP, "grandchild", name="grandchild", after=[child])
    graph.add(SLEEP, "other", name="other")
    runs = finish(scheduler_of(graph))
    assert [run.state for run in runs.values()] == [State.FAILED, State.SKIPPED, State.SKIPPED, State.DONE]
    assert runs["broken"].failure.message == "ZeroDivisionError: a bug"
    assert calls.read_text() == "called\n"
    log = graph.store.log(broken.name).read_text()
    assert "about to fail" in log
    assert "Traceback" in log


def test_a_killed_worker_is_replaced_but_not_for_ever(graph, tmp_path):
    graph.add(DIE, "unlucky", calls=str(tmp_path / "unlucky"), times=1)
    graph.add(DIE, "doomed", calls=str(tmp_path / "doomed"), times=100)
    runs = finish(scheduler_of(graph))
    assert runs["unlucky"].state is State.DONE
    assert runs["doomed"].failure.cause == "death"
    assert len((tmp_path / "doomed").read_text().split()) == 4


def test_two_runs_on_one_store_do_each_step_once(graph, calls):
    for count in range(2, 6):
        graph.add(SQUARES, f"squares {count}", count=count, calls=str(calls))
    runs = finish(scheduler_of(graph), scheduler_of(graph))
    assert {run.state for run in runs.values()} == {State.DONE}
    assert len(calls.read_text().split()) == 2 + 3 + 4 + 5


def test_steps_can_be_added_and_stopped_while_it_runs(graph):
    endless = graph.add(SLEEP, "endless", name="endless", seconds=600)
    scheduler = scheduler_of(graph)
    while scheduler.runs[endless.name].state is not State.RUNNING:
        scheduler.advance()
    graph.add(SLEEP, "after", name="after", after=[endless])
    graph.add(SLEEP, "beside", name="beside")
    scheduler.add(list(graph.steps.values()))
    work = scheduler.runs[endless.name].attempt.folder
    while not (work / EVENTS).exists():
        scheduler.advance()
    (work / "checkpoints").mkdir()
    scheduler.stop(endless.name)
    assert sorted(path.name for path in work.iterdir()) == [EVENTS, "step.json"]
    assert [run.state for run in finish(scheduler).values()] == [State.STOPPED, State.SKIPPED, State.DONE]


@pytest.mark.parametrize(("how", "attempts"), [("stops", 2), ("hangs", 2), ("works", 1)])
def test_a_frozen_worker_is_ended_and_its_step_moves_but_a_silent_one_is_left(graph, calls, monkeypatch, how, attempts):
    monkeypatch.setenv("TUTTI_FROZEN_SECONDS", "4")
    graph.add(FREEZE, "step", calls=str(calls), how=how)
    assert finish(scheduler_of(graph))["step"].state is State.DONE
    *frozen, _ = workers = calls.read_text().split()
    assert len(workers) == attempts
    wait_for(lambda: not any(psutil.pid_exists(int(pid)) for pid in frozen), 60)


def test_a_rebuilt_step_reruns_what_read_it_as_far_as_the_bytes_differ(graph, calls, tmp_path):
    (chance := tmp_path / "chance").write_text("one")
    member = graph.add(COPY, "member", calls=str(calls), origin=str(chance))
    initial = graph.add(COPY, "initial", calls=str(calls), origin=member, letters=1)
    last = graph.add(COPY, "last", calls=str(calls), origin=initial)
    finish(scheduler_of(graph))
    for text, rerun in {"one": [member], "other": [member, initial], "two": [member, initial, last]}.items():
        chance.write_text(text)
        calls.unlink()
        shutil.rmtree(member)
        assert {run.state for run in finish(scheduler_of(graph)).values()} == {State.DONE}
        assert calls.read_text().split() == [folder.name for folder in rerun]
        assert (last / "text").read_text() == text[0]
