import shutil
import tomllib
from pathlib import Path
from zipfile import ZipFile

import yaml
from build import ProjectBuilder
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

import mgt_core

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))


def requirements(lines):
    parsed = [Requirement(line) for line in lines if not line.startswith("#")]
    return {canonicalize_name(each.name): each.specifier for each in parsed}


def test_a_built_wheel_holds_every_source_and_data_file(tmp_path):
    source = tmp_path / "source"  # a copy, as building leaves files behind
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "tests"))
    expected = {
        Path("mgt_core", file.relative_to(source)).as_posix().replace("mgt_core/mgt_core/", "mgt_core/")
        for folder in ("mgt_core", "detectors", "attacks", "examples")
        for file in (source / folder).rglob("*")
        if file.is_file()
    }
    with ZipFile(ProjectBuilder(source).build("wheel", tmp_path)) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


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
