"""A study on a real two-node Ray cluster, on loopback, with Ray's outbound defaults off."""

import json
import socket
import tempfile

import pytest
from support import run_python

import tfinv
from tfinv import InputError

STUDY = """data = "digits"
seeds = [0, 1]
train = { epochs = 2, limit = 200, learning_rate = 0.01, batch_size = 20, translate = 1 }
measure = { translate = 1, skip = "all" }
models = [{ preset = "mlp", set = { units = [16], dropout = 0.1 } }]
"""

# Each node has a scratch folder of its own, in which its runs train. The first worker that is
# seen to have begun a run is killed.
ON_A_CLUSTER = """
import json, os, pathlib, sys, threading, time
import psutil
from ray.cluster_utils import Cluster
import tfinv

root, killed, busy_nodes = pathlib.Path(sys.argv[1]), [], set()
cluster = Cluster()

def kill_one_worker():
    while True:
        for record in root.glob("node*/tfinv-run-*/run/run.json"):
            node = record.parents[2]
            busy_nodes.add(node.name)
            for child in psutil.Process().children(recursive=True) if not killed else ():
                if "_work_remotely" in " ".join(child.cmdline()) and is_on(child, node):
                    child.kill()
                    killed.append(child.pid)
        time.sleep(0.1)

def is_on(worker, node):
    return raylets[node.name] in [parent.pid for parent in worker.parents()]

try:
    raylets = {}
    for name in ("node0", "node1"):
        (root / name).mkdir()
        os.environ["TMPDIR"] = str(root / name)
        node = cluster.add_node(
            num_cpus=1, node_ip_address="127.0.0.1", include_dashboard=False,
            object_store_memory=80 * 2**20,
        )
        raylets[name] = node.all_processes["raylet"][0].process.pid
    threading.Thread(target=kill_one_worker, daemon=True).start()
    results = tfinv.study(root / "s.toml", root / "far" / "out", ray=cluster.address, verbose=False)
finally:
    cluster.shutdown()
print(json.dumps([len(killed), sorted(busy_nodes), results.about["failures"], results.rows]))
"""


def test_a_cluster_gives_the_local_results_though_a_worker_is_killed(tmp_path):
    (tmp_path / "s.toml").write_text(STUDY)
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    with tempfile.TemporaryDirectory() as short:  # Ray's sockets need a short path
        printed = run_python(
            ON_A_CLUSTER,
            tmp_path,
            HOME=str(tmp_path),
            RAY_TMPDIR=short,
            RAY_USAGE_STATS_ENABLED="0",
            RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9",
            RAY_worker_niceness="0",  # or the other tests leave its workers no time
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        )
    *events, rows = json.loads(printed.splitlines()[-1])
    assert events == [1, ["node0", "node1"], []]
    assert rows == tfinv.study(tmp_path / "s.toml", tmp_path / "near" / "out", verbose=False).rows


def test_an_address_with_no_cluster_is_refused_at_once(tmp_path):
    (tmp_path / "s.toml").write_text(STUDY)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{closed.getsockname()[1]}", "no-port"):
            with pytest.raises(InputError, match="Cannot reach a Ray cluster"):
                tfinv.study(tmp_path / "s.toml", tmp_path / "out", ray=address, verbose=False)
