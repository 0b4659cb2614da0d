import socket

import anyio
import pytest
import trustme

from cwac_mcp.config.settings import Settings
from cwac_mcp.model.errors import ScanFailedError, SetupError
from cwac_mcp.security.credentials import build_credentials
from cwac_mcp.security.storage_state import Cookie
from cwac_mcp.workers import cluster
from tests.support.cluster import Cluster
from tests.support.engine import EngineScan, build_plan, read_all_rows
from tests.support.hard_sites import build_link_page
from tests.support.mcp import run_cli

dask = pytest.importorskip("dask")


@pytest.mark.parametrize(
    ("address", "is_secure"),
    [
        ("tls://cluster.example:8786", True),
        ("tcp://127.0.0.1:8786", True),
        ("localhost:8786", True),
        ("tcp://[::1]:8786", True),
        ("tcp://cluster.example:8786", False),
        ("cluster.example:8786", False),
        ("ws://127.0.0.1.example:8786", False),
    ],
)
def test_credentials_require_tls_or_loopback(address, is_secure):
    """The provider opens no connection until `provide_workers` runs."""
    if is_secure:
        assert cluster.DaskWorkerProvider(address, print, has_credentials=True).workers == []
    else:
        with pytest.raises(ScanFailedError, match="has no TLS"):
            cluster.DaskWorkerProvider(address, print, has_credentials=True)


async def test_check_cluster_reports_unreachable_scheduler(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        with pytest.raises(SetupError, match=r"cannot be reached.*docs/clusters\.md"):
            await cluster.check_cluster(Settings(cwac_cluster=f"tcp://127.0.0.1:{reserved_socket.getsockname()[1]}"))


def build_tls_variables(directory):
    authority, ca_path, certificate_path = trustme.CA(), directory / "ca.pem", directory / "own.pem"
    authority.cert_pem.write_to_path(ca_path)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(certificate_path)
    roles = {
        f"DASK_DISTRIBUTED__COMM__TLS__{role}__CERT": str(certificate_path)
        for role in ("SCHEDULER", "WORKER", "CLIENT")
    }
    return roles | {"DASK_DISTRIBUTED__COMM__TLS__CA_FILE": str(ca_path)}


async def test_tls_cluster_with_worker_replacement_has_rows_of_local_scan(serve, tmp_path):
    paths, workers_to_kill = [f"/p{n}" for n in range(6)], []

    def handle_request(request):
        if request.path == "/p3" and workers_to_kill:
            workers_to_kill.pop().kill()
        return build_link_page(*paths, title=request.headers.get("Cookie"))

    site = serve(dict.fromkeys(["/", *paths], handle_request))
    logins = dict([build_credentials(site.url, cookies=[Cookie(name="s", value="a-secret-cookie")])])
    local = await EngineScan(tmp_path / "local", build_plan(site.url), logins).run()
    variables = build_tls_variables(tmp_path)
    with Cluster(tmp_path, "tls", **variables) as workers, dask.config.set(convert_to_dask_config(variables)):
        remote = EngineScan(tmp_path / "remote", local.plan, logins, {"cwac_cluster": workers.address})
        workers_to_kill.append(workers.add_worker())
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(remote.run)
            while not any("joined" in line for line in remote.output):
                await anyio.sleep(0.05)
            survivor = workers.add_worker()
        assert (await cluster.check_cluster(Settings(cwac_cluster=workers.address))).startswith("1 worker at tls://")
        assert survivor.children() == []
    assert not workers_to_kill
    assert read_all_rows(remote.directory) == read_all_rows(local.directory)
    assert {row["page_title"] for row in remote.get_rows("axe_core_audit")} == {"s=[redacted]"}


def convert_to_dask_config(variables):
    return {name.removeprefix("DASK_").lower().replace("__", "."): value for name, value in variables.items()}


def test_scan_reports_invalid_cluster_address(serve, tmp_path):
    process = run_cli(tmp_path, "scan", serve({}).url, CWAC_CLUSTER="mistyped://scheduler")
    assert "The Dask scheduler at mistyped://scheduler cannot be reached" in process.stderr
