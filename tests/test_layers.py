"""Imports run one way, down the table in docs/architecture.md. It is all read from the source."""

import ast
import graphlib
import re
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parent.parent
# The only imports that go up. Each is made on call, or else only for a type checker.
CONVENIENCES = {
    ("problem", "solvers"),  # Problem.solve and Problem.path
    ("solvers.path", "plots"),  # Path.plot
    ("selection.cross_validation", "plots"),  # CrossValidated.plot
}
# Libraries that are slow to load or optional, and the modules that may import them as they load.
DEFERRED = {
    "cvxpy": (),
    "numba": (),
    "formulaic": (),
    "matplotlib": ("plots.",),
    "dask": ("elsewhere.dask_",),
    "sklearn": ("estimators.", "selection.", "plots.", "progress", "elsewhere.dask_"),
}


class Import(NamedTuple):
    source: str
    target: str
    is_deferred: bool


def module_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


FILES = sorted((ROOT / "convclf").rglob("*.py"))
MODULES = {module_of(path) for path in FILES}


def targets(node, package):
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        parents = package[: len(package) + 1 - node.level] if node.level else []
        module = ".".join([*parents, *filter(None, [node.module])])
        members = (f"{module}.{alias.name}" for alias in node.names)
        return [member if member in MODULES else module for member in members]
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
        return [ast.literal_eval(node.args[0])]
    return []


def imports_in(node, source, package, is_deferred=False):
    for child in ast.iter_child_nodes(node):
        yield from (Import(source, target, is_deferred) for target in targets(child, package))
        is_for_types = isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"
        defers = is_deferred or is_for_types or isinstance(child, ast.FunctionDef)
        yield from imports_in(child, source, package, defers)


def part_of(module):
    return module.split(".")[1]


def goes_up(each, depths):
    return depths[part_of(each.target)] < depths[part_of(each.source)]


@pytest.fixture(scope="module")
def imports():
    return [
        each
        for path in FILES
        for each in imports_in(
            ast.parse(path.read_text(encoding="utf-8")),
            module_of(path),
            path.parent.relative_to(ROOT).parts,
        )
    ]


@pytest.fixture(scope="module")
def own_imports(imports):
    return [each for each in imports if each.target.partition(".")[0] == "convclf"]


@pytest.fixture(scope="module")
def depths():
    """The row of the table that lists each package or module."""
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    table = page.partition("| layer | job |")[2].partition("\n\n")[0]
    cells = re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)
    return {name: row for row, cell in enumerate(cells) for name in re.findall(r"\w+", cell)}


def test_the_table_lists_every_part(depths):
    assert set(depths) == {part_of(module) for module in MODULES - {"convclf"}}


def test_only_the_conveniences_import_upwards(own_imports, depths):
    upwards = [each for each in own_imports if goes_up(each, depths)]
    found = {(each.source.removeprefix("convclf."), part_of(each.target)) for each in upwards}
    assert found == CONVENIENCES
    assert [each for each in upwards if not each.is_deferred] == []


def test_no_modules_import_each_other_in_a_circle(own_imports, depths):
    graph = graphlib.TopologicalSorter()
    for each in own_imports:
        if not goes_up(each, depths):
            graph.add(each.source, each.target)
    graph.prepare()


@pytest.mark.parametrize("library", DEFERRED)
def test_slow_libraries_load_on_first_use(imports, library):
    uses = [each for each in imports if each.target.partition(".")[0] == library]
    at_load = {each.source.removeprefix("convclf.") for each in uses if not each.is_deferred}
    assert uses
    assert {source for source in at_load if not source.startswith(DEFERRED[library])} == set()
