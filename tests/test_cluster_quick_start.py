"""Runs the commands at the top of docs/clusters.md, on loopback."""

import os
import re
import shutil
import socket
import ssl
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

DOCUMENT = Path(__file__).parents[1] / "docs" / "clusters.md"
RUN_TASK = "import distributed, os; print(distributed.Client(os.environ['CWAC_CLUSTER']).submit(abs, -7).result())"


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_quick_start_cluster_runs_tasks_only_for_holders_of_the_key(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    text = DOCUMENT.read_text().replace("scheduler.example:8786", f"127.0.0.1:{port}")
    text = text.replace("worker1.example", "127.0.0.1")
    make_key, variables, scheduler, worker = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)[:4]
    environment = os.environ | {"HOME": str(tmp_path), "PYTHON": sys.executable}
    prelude = f'{variables}dask() {{ exec "$PYTHON" -m dask "$@"; }}\n'
    subprocess.run(["sh", "-ec", make_key], env=environment, check=True, capture_output=True)
    servers = [psutil.Popen(["sh", "-ec", prelude + command], env=environment) for command in (scheduler, worker)]
    try:
        while not servers[0].net_connections():
            assert servers[0].poll() is None
            time.sleep(0.05)
        client = ["sh", "-ec", f'{variables}exec "$PYTHON" -c "{RUN_TASK}"']
        # Dask sometimes drops a TLS connection that is opened while the cluster is starting.
        outputs = (
            subprocess.run(client, env=environment, stdout=subprocess.PIPE, timeout=200).stdout for _ in range(3)
        )
        assert b"7\n" in outputs

        processes = [*servers, *servers[1].children(recursive=True)]
        sockets = [one for process in processes for one in process.net_connections()]
        assert {one.laddr.ip for one in sockets if one.status == psutil.CONN_LISTEN} == {"127.0.0.1"}

        without_key = ssl.create_default_context(cafile=tmp_path / ".cwac-cluster/cert.pem")
        without_key.check_hostname = False
        received = b""
        with (
            suppress(ssl.SSLError, ConnectionError),
            without_key.wrap_socket(socket.create_connection(("127.0.0.1", port))) as connection,
        ):
            received = connection.recv(1)  # Dask sends its handshake to every peer that it accepts.
        assert not received
    finally:
        for server in servers:
            with suppress(psutil.NoSuchProcess):
                for process in (*server.children(recursive=True), server):
                    process.kill()
            server.wait()
