"""The package's layers, and every import between its files: also those for type checking, and inside functions."""

import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import faithfulness_tests

NAME = "faithfulness_tests"
# A file may import only from its own line, and from those above.
LAYERS = [
    ("problems", "outcomes", "settings", "words", "discovery", "manual"),
    ("statistics",),
    ("store",),
    ("data",),
    ("targets", "features"),
    ("tasks",),
    ("sites", "annotations"),
    ("explainers",),
    ("engine",),
    ("models",),
    ("experiments",),
    ("criteria", "fixtures"),
    ("tests", "illustrations"),
    ("findings",),
    ("report",),
    ("papers", "study", "test_lda_alignment", "test_lda_digits"),
    ("harness", "plugin"),
    ("__init__", "__main__"),
]
PUBLIC = ast.parse(Path(faithfulness_tests.__file__).with_suffix(".pyi").read_text("utf-8"))
HOME_OF = {alias.name: line.module for line in PUBLIC.body for alias in line.names}


def imports_in(package):
    """From each module, named within the package, to those that it imports."""
    files = {".".join(file.relative_to(package).with_suffix("").parts): file for file in package.rglob("*.py")}
    return {module: set(_imported(file, module, files)) & files.keys() - {module} for module, file in files.items()}


def upward_imports(imports):
    return sorted((module, each) for module, own in imports.items() for each in own if _layer(each) > _layer(module))


def circle_in(imports):
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        return error.args[1]
    return []


def _layer(module):
    ranks = {name: rank for rank, names in enumerate(LAYERS) for name in names}
    top = module.partition(".")[0]
    return ranks["tests" if top.startswith("test_") and top not in ranks else top]


def _imported(file, module, files):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.removeprefix(f"{NAME}.") for alias in node.names if alias.name.startswith(NAME))
        elif isinstance(node, ast.ImportFrom):
            around = [NAME, *module.split(".")][: -node.level] if node.level else []
            top, *path = [*around, *filter(None, (node.module or "").split("."))]
            for alias in node.names if top == NAME else ():
                whole = ".".join([*path, alias.name])
                yield whole if whole in files else ".".join(path) or HOME_OF.get(alias.name)
