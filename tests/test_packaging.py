import tomllib
from pathlib import Path

import yaml
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

import mgt_core

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))


def requirements(lines):
    parsed = [Requirement(line) for line in lines if not line.startswith("#")]
    return {canonicalize_name(each.name): each.specifier for each in parsed}


def test_the_wheel_lists_every_package():
    settings = PROJECT["tool"]["setuptools"]
    inside = {".".join(file.parent.relative_to(ROOT).parts) for file in (ROOT / "mgt_core").rglob("__init__.py")}
    inside |= {f"mgt_core.detectors.{file.parent.name}" for file in ROOT.glob("detectors/*/__init__.py")}
    assert set(settings["packages"]) == inside | settings["package-dir"].keys()


def test_the_wheel_takes_every_data_file():
    settings = PROJECT["tool"]["setuptools"]
    taken = set()
    for package, patterns in settings["package-data"].items():
        folder = ROOT / settings["package-dir"].get(package, package.replace(".", "/"))
        taken |= {file for pattern in patterns for file in folder.glob(pattern)}
    files = {file for folder in settings["package-dir"].values() for file in (ROOT / folder).rglob("*.*")}
    assert {file for file in files if file.is_file() and file.suffix not in (".py", ".pyc")} == taken


def test_every_requirement_has_a_tested_version_that_it_allows():
    tested = requirements((ROOT / "constraints.txt").read_text().splitlines())
    extras = [line for extra in PROJECT["project"]["optional-dependencies"].values() for line in extra]
    needed = requirements([*(ROOT / "requirements.txt").read_text().splitlines(), *extras])
    del needed[PROJECT["project"]["name"]]
    for name, allowed in needed.items():
        [pin] = tested[name]
        assert pin.version in allowed, name


def test_the_public_names_are_functions():
    assert [getattr(mgt_core, name).__name__ for name in mgt_core.__all__] == mgt_core.__all__


def test_a_space_gets_the_tested_gradio_and_a_python_that_can_run_it():
    space = yaml.safe_load((ROOT / "README.md").read_text(encoding="utf-8").split("---\n")[1])
    assert f"{space['sdk']}=={space['sdk_version']}" in (ROOT / "constraints.txt").read_text().splitlines()
    assert space["python_version"] in SpecifierSet(PROJECT["project"]["requires-python"])
    assert (ROOT / space["app_file"]).is_file()
