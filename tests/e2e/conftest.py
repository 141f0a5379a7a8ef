"""Fixtures for all end-to-end tests. BOUGH_BUILD names the build folder under test."""

import gc
import os
import subprocess
from functools import partial
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download, snapshot_download
from repository import ROOT
from vulkan import lavapipe_variables

# ---- Quick and slow tests ----

# A test that uses one of these, even through another fixture, needs more than the sanitized build:
# a second build, a download, an emulator or a browser.
SLOW_FIXTURES = {
    "release",
    "smollm",
    "minilm",
    "gpt2_tokenizer",
    "lavapipe",
    "browser",
}
LEFT_OUT = pytest.StashKey[int]()


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the slow tests")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The SDKs define thousands of classes, which the garbage collector would scan many times."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")
        for marker in item.iter_markers("keywords"):
            item.extra_keyword_matches.update(marker.args)
    yield  # pytest applies -k and -m here
    if config.getoption("quick"):
        slow = [item for item in items if item.get_closest_marker("slow")]
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
        config.hook.pytest_deselected(items=slow)
        config.stash[LEFT_OUT] = len(slow)


def pytest_terminal_summary(terminalreporter, config):
    if count := config.stash.get(LEFT_OUT, 0):
        advice = "To run them, give scripts/test --all and the same arguments."
        terminalreporter.write_line(f"Slow tests left out: {count}. {advice}", yellow=True)


# ---- Fixtures ----


@pytest.fixture(scope="session", autouse=True)
def bough_home(tmp_path_factory):
    """Keeps quantised copies out of the user's own cache, and the user's key from the servers."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BOUGH_HOME", str(tmp_path_factory.mktemp("bough-home")))
        patch.delenv("BOUGH_API_KEY", raising=False)
        yield


@pytest.fixture(scope="module", autouse=True)
def fresh_module(bough_home):
    forget_calibration()


@pytest.fixture(autouse=True)
def fresh_test(bough_home):
    forget_calibration()


def forget_calibration():
    """What a server drafts must not depend on the tests that ran before."""
    for record in Path(os.environ["BOUGH_HOME"]).glob("tuning/drafting-*"):
        record.unlink(missing_ok=True)


@pytest.fixture(scope="session", autouse=True)
def no_gpu():
    """A test sees only the Vulkan drivers that it asks for, whatever the machine has."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("VK_DRIVER_FILES", "VK_ICD_FILENAMES"):
            patch.setenv(name, "/nonexistent")
        yield


@pytest.fixture(scope="session")
def build():
    return Path(os.environ.get("BOUGH_BUILD", ROOT / "build-test")).resolve()


@pytest.fixture(scope="session")
def bough(build):
    return build / "bough"


@pytest.fixture(scope="session")
def release():
    """The program as users build it."""
    return Path(os.environ.get("BOUGH_RELEASE", ROOT / "build-release" / "bough"))


@pytest.fixture(scope="session")
def drivers(build):
    return build / "tests"


@pytest.fixture(scope="session")
def data():
    return ROOT / "tests" / "data"


@pytest.fixture(scope="session")
def smollm():
    """The folder of a real 270 MB chat model, in the user's Hugging Face cache."""
    patterns = ["*config.json", "tokenizer.json", "special_tokens_map.json", "model.safetensors"]
    return Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=patterns))


@pytest.fixture(scope="session")
def prefix(release, tmp_path_factory):
    """An installation of that build, moved away from where it was put."""
    folder = tmp_path_factory.mktemp("install")
    command = ["cmake", "--install", release.parent, "--prefix", folder / "first"]
    subprocess.run(command, check=True, capture_output=True)
    return (folder / "first").rename(folder / "prefix")


@pytest.fixture(scope="session")
def minilm():
    """The folder of a real 90 MB embedding model, in the same cache."""
    patterns = ["*.json", "model.safetensors"]
    return Path(
        snapshot_download("sentence-transformers/all-MiniLM-L6-v2", allow_patterns=patterns)
    )


@pytest.fixture(scope="session")
def gpt2_tokenizer():
    return Path(hf_hub_download("openai-community/gpt2", "tokenizer.json"))


@pytest.fixture(scope="session")
def lavapipe(drivers):
    """Gives the environment variables that put a program on lavapipe."""
    return partial(lavapipe_variables, drivers)


@pytest.fixture
def use_lavapipe(lavapipe, monkeypatch):
    """Sets those variables for every program that the test starts."""

    def use(subgroup=8):
        for name, value in lavapipe(subgroup).items():
            monkeypatch.setenv(name, value)

    return use


@pytest.fixture(scope="module")
def browser():
    from browsing import chromium  # Playwright is slow to import

    with chromium() as running:
        yield running
