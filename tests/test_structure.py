import ast
import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src" / "steadfit"
LAYERS = {"_kernels": 0, "_data": 1, "losses": 2, "_progress": 2, "_solvers": 3}
TOP = 4


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{name.name}".split(".") for name in node.names)
        elif isinstance(node, ast.Import):
            yield from (name.name.split(".") for name in node.names)


def test_imports_run_from_estimators_to_solvers_to_data_to_kernels():
    paths = list(SOURCE.rglob("*.py"))
    assert len(paths) > 50
    for path in paths:
        layer = LAYERS.get(path.relative_to(SOURCE).parts[0].removesuffix(".py"), TOP)
        for name in imports(path):
            if name[0] == "steadfit":
                assert LAYERS.get(name[1], TOP) <= layer, (path, name)
            if name[0] == "sklearn":
                assert layer == TOP, (path, name)
                assert not any(part.startswith("_") for part in name), (path, name)


def test_importing_loads_no_optional_package():
    script = "import sys, steadfit; print(*{'matplotlib', 'dask', 'tqdm'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
