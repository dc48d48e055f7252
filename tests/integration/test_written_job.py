"""The written Kubernetes file, under a real API server."""

import json
import re

from tests.core.configs.helpers import CATALOG, MODEL, launch
from tests.integration.kubernetes import api_server
from tests.integration.tools import run
from tests.servers import wait_for
from trainplan_service.core.launch_files import write_configs

P5 = next(each for each in CATALOG.instances if each.name == "p5.48xlarge")
LAUNCHES = [
    (launch(MODEL, instance=P5, gpu_count=16, sharding="fsdp"), ["Job", "Service"]),
    (launch(MODEL, gpu="mi300x"), ["Job"]),
    (launch(), ["Job"]),
]


def test_the_api_server_takes_it_once_it_is_filled_in(tmp_path):
    with api_server(tmp_path) as kubeconfig:
        cluster = {"KUBECONFIG": kubeconfig, "HOME": tmp_path}
        wait_for(lambda: "/default" in run("kubectl", "get", "namespaces", "--output=name", **cluster).stdout)
        for planned, kinds in LAUNCHES:
            manifests = re.sub(r"FILL_IN_\w+", "mine", write_configs(planned, ["kubernetes"])[0][0].content)
            flags = "--dry-run=server", "--validate=strict", "--warnings-as-errors", "--output=json", "--filename=-"
            made = json.loads(run("kubectl", "apply", *flags, stdin=manifests, **cluster).stdout)
            assert [each["kind"] for each in made.get("items", [made])] == kinds
