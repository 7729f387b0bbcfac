"""The Compose file and the manifests pass their validators, and give the service real settings."""

import json
import os
import re
import shlex
import subprocess

import kubernetes_validate
import pytest
import yaml

from stream_logreg.cli.arguments import COMMANDS, parse
from stream_logreg.config.connection import ConnectionSettings
from stream_logreg.config.process import ProcessSettings
from stream_logreg.log.address import Address
from tests.harness import COMMAND
from tests.operations.support import DEPLOY, output_of, tool
from tests.support import stream, write_events

DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
IMAGE_ENVIRONMENT = dict(re.findall(r"\b([A-Z_]+)=(\S+)", DOCKERFILE))
CACHE = IMAGE_ENVIRONMENT["MPLCONFIGDIR"].rpartition("/")[0]
KUBERNETES_VERSION = "1.34"


def settings_in_image(arguments, environment):
    """Parse them as the command would, which refuses an unknown key or a wrong value."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "environ", IMAGE_ENVIRONMENT | environment)
        command, _, given = parse(arguments)
    for group in (ProcessSettings, *COMMANDS[command].settings[1:]):
        given(group)
    return given


@pytest.fixture(scope="module")
def services():
    compose = [*tool("docker compose", "docker-compose"), "--file", DEPLOY / "compose.yaml"]
    return json.loads(output_of(*compose, "config", "--format", "json"))["services"]


def test_compose_publishes_on_loopback_only_and_has_no_admin(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 3
    assert (
        services["grafana"]["environment"]["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"
    )
    assert "PASSWORD" not in json.dumps([each.get("environment") for each in services.values()])


def test_compose_restarts_all_that_should_keep_running(services):
    policies = {name: service.get("restart") for name, service in services.items()}
    assert policies == dict.fromkeys(services, "unless-stopped") | {"topic": "no"}


@pytest.mark.exhaustive
def test_a_report_in_the_image_writes_only_to_the_cache(tmp_path):
    cache, home = CACHE, tmp_path / "home"
    moved = {
        name: value.replace(cache, str(tmp_path / "cache"))
        for name, value in IMAGE_ENVIRONMENT.items()
        if value.startswith(cache)
    }
    home.mkdir()
    events, page = write_events(tmp_path / "events", stream(50)), tmp_path / "page.html"
    environment = moved | {"HOME": str(home), "TMPDIR": str(home)}
    subprocess.run([*COMMAND, "replay", events, "--html", page], env=environment, check=True)
    assert "Loss over time" in page.read_text()
    assert list(home.iterdir()) == []


def test_compose_mounts_what_exists(services):
    mounts = [mount for service in services.values() for mount in service.get("volumes", [])]
    bound = [DEPLOY / mount["source"] for mount in mounts if mount["type"] == "bind"]
    assert len(bound) == 4
    assert all(path.exists() for path in bound)
    for name in ("topic", "learner", "feed"):
        targets = [mount["target"] for mount in services[name]["volumes"]]
        assert CACHE in targets
        assert services[name]["tmpfs"] == ["/tmp"]


def test_composes_commands_meet_at_the_broker_and_prometheus_finds_the_learner(services):
    commands = {
        "topic": services["topic"]["command"],
        "feed": shlex.split(services["feed"]["command"][0].partition("| stream-logreg ")[2]),
        "learner": json.loads(re.search("^CMD (.*)", DOCKERFILE, re.M)[1]),
    }
    advertised = services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    for name, command in commands.items():
        given = settings_in_image(command, services[name]["environment"])
        assert f"INSIDE://{given(ConnectionSettings).brokers}" in advertised
        assert given.process.topic == "events"

    config = DEPLOY / "prometheus/prometheus.yml"
    output_of(*tool("promtool"), "check", "config", config)
    [target] = yaml.safe_load(config.read_text())["scrape_configs"][0]["dns_sd_configs"]
    assert target["names"] == ["learner"]
    assert given.process.listen == f"0.0.0.0:{target['port']}"


@pytest.mark.parametrize(
    ("folder", "models"),
    [
        ("base", ["run model"]),
        ("overlays/serve", ["run model", "serve model"]),
        ("overlays/shards", ["run model.0", "run model.1"]),
    ],
)
def test_kubernetes(tmp_path, folder, models):
    built = output_of(*tool("kustomize build", "kubectl kustomize"), DEPLOY / "kubernetes" / folder)
    resources = list(yaml.safe_load_all(built))
    for resource in resources:
        kubernetes_validate.validate(resource, KUBERNETES_VERSION, strict=True)

    def of_kind(*kinds):
        return [resource for resource in resources if resource["kind"] in kinds]

    config_maps = {each["metadata"]["name"]: each["data"] for each in of_kind("ConfigMap")}
    pods = [each["spec"]["template"] for each in of_kind("Deployment")]
    assert [what_it_runs(pod["spec"], config_maps, tmp_path) for pod in pods] == models
    for each in of_kind("Deployment", "PodDisruptionBudget", "Service"):
        selector = each["spec"]["selector"].get("matchLabels", each["spec"]["selector"])
        assert sum(selector.items() <= pod["metadata"]["labels"].items() for pod in pods) == 1


def what_it_runs(pod, config_maps, root):
    [container] = pod["containers"]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    mounts = {mount["mountPath"]: volumes[mount["name"]] for mount in container["volumeMounts"]}
    assert container["securityContext"]["readOnlyRootFilesystem"]
    assert "emptyDir" in mounts[CACHE]
    assert "emptyDir" in mounts["/tmp"]
    assert f"USER {pod['securityContext']['runAsUser']}:" in DOCKERFILE

    command, flag, path, *rest = container["args"]
    if command == "serve":
        program, pause_s = container["lifecycle"]["preStop"]["exec"]["command"]
        assert program == "sleep"
        assert 5 <= int(pause_s) < pod.get("terminationGracePeriodSeconds", 30) - 10
    folder, _, name = path.rpartition("/")
    (root / name).write_text(config_maps[mounts[folder]["configMap"]["name"]][name])
    environment = {variable["name"]: "a secret" for variable in container["env"]}
    given = settings_in_image([command, flag, str(root / name), *rest], environment)
    for path in (given(ConnectionSettings).sasl_password_file, given(ConnectionSettings).tls_ca):
        assert "secret" in mounts[path.rpartition("/")[0]]
    assert given.process.listen == f"0.0.0.0:{container['ports'][0]['containerPort']}"
    return f"{command} {Address.of(given, sharded=True).name}"
