"""One service, one uploaded sample and one trained run, shared by all tests that only read them."""

import os

import pytest

from fairrec.data.sample import sample_dataset, write_sample
from tests.service import Api, new_stack


def pytest_addoption(parser):
    parser.addoption(
        "--stack",
        choices=["embedded", "servers"],
        default="embedded",
        help="what the shared service runs on: SQLite, or PostgreSQL with Redis",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "one_stack: left out of `--stack servers`")


def pytest_collection_modifyitems(config, items):
    """On the second stack, leave out the tests for which it makes no difference."""
    # Slow tests that mostly wait for servers go first, so that no process is left with them last.
    items.sort(key=lambda item: item.path.parent.name not in ("worker", "deployment"))
    if config.getoption("stack") != "embedded":
        # The docs' examples only repeat what the API's own tests check there.
        items[:] = [
            item
            for item in items
            if "stack_kind" in item.fixturenames
            and item.path.name != "test_docs.py"
            and not item.get_closest_marker("one_stack")
        ]


@pytest.fixture(scope="session", autouse=True)
def own_environment(tmp_path_factory):
    """No test may reach a service or a home folder that the developer has configured."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("FAIRREC_")]:
            patch.delenv(name)
        patch.setenv("FAIRREC_HOME", str(tmp_path_factory.mktemp("default-home")))
        yield


@pytest.fixture(scope="session")
def stack_kind(request):
    return request.config.getoption("stack")


@pytest.fixture(scope="session")
def stack(stack_kind, tmp_path_factory):
    with new_stack(stack_kind, tmp_path_factory.mktemp("home")) as stack:
        yield stack


@pytest.fixture(scope="session")
def service(stack):
    with stack.running() as service:
        yield service


@pytest.fixture(scope="session")
def clients():
    """Holds `api`, once a test has needed the service."""
    return []


@pytest.fixture(scope="session")
def api(service, clients):
    """A client with the admin key."""
    with Api(service.url, service.key) as api:
        clients.append(api)
        yield api


@pytest.fixture(scope="module", autouse=True)
def own_aliases(clients):
    """Modules run in any order, and may give their aliases the same names."""
    yield
    for api in clients:
        for alias in api.get("/v1/aliases?limit=500").json()["items"]:
            api.delete(f"/v1/aliases/{alias['name']}")


@pytest.fixture(scope="session")
def sample_files(tmp_path_factory):
    return write_sample(tmp_path_factory.mktemp("sample"))


@pytest.fixture(scope="session")
def dataset(api, sample_files):
    return api.upload(sample_files)


@pytest.fixture(scope="session")
def run(api, dataset):
    return api.train(dataset, "posterior", attribute="gender", assume_consent=True)


@pytest.fixture(scope="session")
def small_files(tmp_path_factory):
    """A sample that trains in a fraction of a second."""
    return write_sample(tmp_path_factory.mktemp("small"), users=200, items=60, rows_per_user=25)


@pytest.fixture(scope="session")
def small_dataset(api, small_files):
    return api.upload(small_files)


@pytest.fixture(scope="session")
def labelled():
    """Everyone disclosed, and women like 0.08 more of what they rate."""
    return sample_dataset(users=1500, items=200, disclosed=1, bias=0.08)


@pytest.fixture(scope="session")
def small():
    return sample_dataset(users=400, items=100, rows_per_user=40, disclosed=1, bias=0.1)
