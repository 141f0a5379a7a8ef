"""Fixtures for all end-to-end tests. BOUGH_BUILD names the build folder under test."""

import os
import subprocess
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from repository import ROOT


@pytest.fixture(scope="session", autouse=True)
def bough_home(tmp_path_factory):
    """Keeps quantised copies out of the user's own cache, and the user's key from the servers."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BOUGH_HOME", str(tmp_path_factory.mktemp("bough-home")))
        patch.delenv("BOUGH_API_KEY", raising=False)
        yield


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
