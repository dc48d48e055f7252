"""What the guard takes for granted. These need no git history."""

import re

import trainplan
from tests.release.history import releases
from tests.release.probes.client import method_name
from trainplan.v1 import planner_service_pb2


def test_each_release_is_a_full_commit_which_unlike_a_branch_cannot_move():
    assert [each for each in releases() if not re.fullmatch(r"[0-9a-f]{40}", each.commit)] == []


def test_both_clients_have_a_method_for_each_rpc():
    rpcs = planner_service_pb2.DESCRIPTOR.services_by_name["PlannerService"].methods
    for client in (trainplan.Client, trainplan.AsyncClient):
        assert [rpc.name for rpc in rpcs if not hasattr(client, method_name(rpc))] == []
