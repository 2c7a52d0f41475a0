"""What `pip install` delivers is enough: the main job runs from it, away from the checkout."""

import os
import subprocess
import sys
import zipfile

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder with the wheel unpacked in it."""
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder]
    subprocess.run([*build, ROOT], check=True)
    (wheel,) = folder.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(folder / "site")
    return folder / "site"


def test_the_wheel_holds_every_file_of_the_packages_and_the_licence(site):
    packaged = {
        path.relative_to(ROOT)
        for package in ("schedd", "policies", "sim")
        for path in (ROOT / package).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert [path for path in packaged if not (site / path).is_file()] == []
    assert list(site.glob("*.dist-info/licenses/LICENSE"))


def test_the_demo_runs_from_the_wheel_without_torch_and_prints_the_readmes_table(site, tmp_path):
    for absent in ("torch", "ray", "tensorboard"):
        (tmp_path / f"{absent}.py").write_text("raise ImportError('it is not installed')")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [site, tmp_path]))}

    def python(*arguments):
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    assert python("-c", "import schedd; print(schedd.__file__)").startswith(str(site))
    table = python("-m", "schedd.demo").strip().split("\n\n")[0]
    assert "over gRPC" in table
    readme = (ROOT / "README.md").read_text().splitlines()
    assert [line for line in map(str.rstrip, table.splitlines()) if line not in readme] == []
