"""The manifests on a real API server, which checks more than their schemas can. No pod runs."""

import subprocess

import pytest

from deploy.broker.certificates import Certificates
from deploy.broker.cluster import free_ports
from tests.harness import running, wait_for
from tests.operations.support import DEPLOY, output_of

pytestmark = pytest.mark.exhaustive

DRY_RUN = ["apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors"]


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    """The command, for a server on loopback that warns of any pod that is not `restricted`."""
    folder = tmp_path_factory.mktemp("kubernetes")
    (certificates := Certificates(folder)).make()
    client_port, peer_port, port = free_ports(3)
    store, peer = f"http://127.0.0.1:{client_port}", f"http://127.0.0.1:{peer_port}"
    etcd = [
        "etcd",
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls={store}",
        f"--advertise-client-urls={store}",
        f"--listen-peer-urls={peer}",
        f"--initial-advertise-peer-urls={peer}",
        f"--initial-cluster=default={peer}",
    ]
    server = [
        "kube-apiserver",
        f"--etcd-servers={store}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",  # any other refuses loopback
        f"--secure-port={port}",
        f"--tls-cert-file={certificates.broker}",
        f"--tls-private-key-file={certificates.broker}",
        f"--client-ca-file={certificates.ca}",
        "--service-account-issuer=tests",
        f"--service-account-key-file={certificates.client_key}",
        f"--service-account-signing-key-file={certificates.client_key}",
    ]
    (folder / "kubeconfig").touch()  # in place of the user's own
    command = [
        "kubectl",
        f"--kubeconfig={folder}/kubeconfig",
        f"--cache-dir={folder}/cache",
        f"--server=https://127.0.0.1:{port}",
        f"--certificate-authority={certificates.ca}",
        f"--client-certificate={certificates.client_cert}",
        f"--client-key={certificates.client_key}",
    ]

    def succeeds(*arguments):
        assert process.poll() is None, (folder / "server.log").read_text()
        return subprocess.run([*command, *arguments], capture_output=True).returncode == 0

    with running(etcd, folder / "etcd.log"), running(server, folder / "server.log") as process:
        wait_for(lambda: succeeds("get", "--raw=/readyz"), "the API server")
        label = "label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted"
        wait_for(lambda: succeeds(*label), "its default namespace")
        yield command


@pytest.mark.parametrize("folder", ["base", "overlays/serve", "overlays/shards"])
def test_the_server_takes_every_resource(kubectl, folder):
    built = output_of(*kubectl, "kustomize", DEPLOY / "kubernetes" / folder)
    taken = output_of(*kubectl, *DRY_RUN, "--filename=-", text=built)
    assert taken.count("created (server dry run)") == built.count("\nkind: ") > 0


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("replicas:", "replica:", "unknown field"),
        ("memory: 4Gi", "memory: 4Mi", "less than or equal to memory limit"),
        ("runAsNonRoot: true", "runAsNonRoot: false", "would violate PodSecurity"),
    ],
)
def test_the_server_refuses_a_planted_fault(kubectl, right, wrong, cause):
    text = (DEPLOY / "kubernetes/base/learner.yaml").read_text().replace(right, wrong)
    command = [*kubectl, *DRY_RUN, "--filename=-"]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert done.returncode
    assert cause in done.stderr
