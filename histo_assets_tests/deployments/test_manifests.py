import pytest
import yaml

from histo_assets_tests.defs.serving import wait_for
from histo_assets_tests.deployments.cluster import MANIFESTS, apply, kustomize

pytestmark = pytest.mark.slow

JOBS, CORE = "/apis/batch/v1/namespaces/{}/jobs", "/api/v1/namespaces/{}"


@pytest.fixture(scope="module")
def manifests(api):
    apply(api, built := kustomize(MANIFESTS))
    return built


def of_kind(manifests, *kinds):
    return [document for document in yaml.safe_load_all(manifests) if document["kind"] in kinds]


def test_every_workload_is_admitted_as_restricted(api, manifests):
    expected = len(of_kind(manifests, "Deployment", "StatefulSet"))
    wait_for(lambda: len(api.kubectl("get", "pods", "-oname").stdout.split()) == expected, "the pods", 120)
    assert expected == 5


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("workingDir", "workDir", "unknown field"),
        ("runAsNonRoot: true", "runAsNonRoot: false", "PodSecurity"),
    ],
)
def test_the_server_would_have_noticed_a_fault(api, manifests, right, wrong, complaint):
    toolbox = yaml.safe_dump(next(d for d in of_kind(manifests, "Deployment") if "workingDir" in str(d)))
    with pytest.raises(AssertionError, match=complaint):
        apply(api, toolbox.replace(right, wrong), "--dry-run=server")


def test_the_service_account_can_do_no_more_than_launch_jobs(api, manifests):
    session = api.session(api.kubectl("create", "token", "histo-launcher").stdout.strip())
    own = CORE.format("histo")
    assert session.get(api.url + JOBS.format("histo")).ok
    for method, path in [
        ("GET", f"{own}/secrets"),
        ("GET", f"{own}/secrets/histo-postgres"),
        ("GET", f"{own}/configmaps"),
        ("GET", f"{own}/pods/histo-postgres-0/log"),
        ("POST", f"{own}/pods"),
        ("POST", f"{own}/pods/histo-postgres-0/exec"),
        ("POST", f"{own}/serviceaccounts/default/token"),
        ("DELETE", f"{own}/persistentvolumeclaims/histo-data"),
        ("DELETE", "/apis/apps/v1/namespaces/histo/deployments/histo-daemon"),
        ("POST", "/apis/rbac.authorization.k8s.io/v1/namespaces/histo/rolebindings"),
        ("POST", JOBS.format("default")),
        ("GET", JOBS.format("default")),
        ("GET", f"{CORE.format('kube-system')}/pods"),
        ("GET", "/api/v1/nodes"),
    ]:
        assert session.request(method, api.url + path).status_code == 403, (method, path)


def test_nothing_exposes_the_ui_and_no_secret_is_shipped(manifests):
    assert not of_kind(manifests, "Ingress", "Secret")
    services = {service["metadata"]["name"]: service["spec"] for service in of_kind(manifests, "Service")}
    assert services.keys() == {"histo-code", "histo-postgres"}
    assert not any("type" in spec for spec in services.values())
    (ui,) = [own for own in of_kind(manifests, "Deployment") if own["metadata"]["name"] == "histo-webserver"]
    arguments = ui["spec"]["template"]["spec"]["containers"][0]["args"]
    assert arguments[arguments.index("--host") + 1] == "127.0.0.1"
