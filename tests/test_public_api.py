import inspect
import re
import sys

import graphpad as gp

from helpers import ROOT, run_python

MODULES = {"gp": gp, "gp.io": gp.io, "gp.interop": gp.interop}


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return str(
        inspect.Signature([p.replace(annotation=p.empty) for p in parameters if p.name != "self"])
    )


def public_api():
    for prefix, module in MODULES.items():
        for name in module.__all__:
            value = getattr(module, name)
            built = inspect.isfunction(value) or inspect.isfunction(
                getattr(value, "__init__", None)
            )
            yield f"{prefix}.{name}{signature(value) if built else ''}"
            if inspect.isclass(value) and not issubclass(value, Exception):
                for member in sorted({*dir(value), *value.__annotations__}):
                    if not member.startswith("_"):
                        found = getattr(value, member, None)
                        arguments = signature(found) if inspect.isroutine(found) else ""
                        yield f"{prefix}.{name}.{member}{arguments}"


def test_the_public_names_and_arguments_are_pinned():
    assert list(public_api()) == (ROOT / "tests/public_api.txt").read_text().splitlines()
    for module in MODULES.values():
        assert {name for name in vars(module) if not name.startswith("_")} - {"cli"} == set(
            module.__all__
        )


def test_the_reference_has_every_name_with_its_arguments():
    reference = (ROOT / "docs/api.md").read_text()
    for module in MODULES.values():
        for name in set(module.__all__) - {"io", "interop"}:
            value = getattr(module, name)
            assert value.__doc__
            assert re.search(rf"`{name}[`(]", reference), name
            for listed in re.findall(rf"`{name}\((.*?)\)`", reference):
                names = re.findall(r"(?:^|, )\*?(\w+)", listed)
                assert names == list(inspect.signature(value).parameters), name


def test_importing_needs_no_optional_library():
    script = "import sys, jax; a = {*sys.modules}; import graphpad.cli; print(*{*sys.modules} - a)"
    imported = {name.split(".")[0] for name in run_python("-c", script).stdout.split()}
    assert imported - sys.stdlib_module_names <= {"graphpad", "jax", "jaxlib", "numpy"}


def test_imports_run_one_way():
    layers = [
        "_core",
        "_padding",
        "_ops",
        "_data",
        "_geometry",
        "_planning",
        "_loading",
        "io",
        "interop",
    ]
    for position, layer in enumerate(layers):
        for path in (ROOT / "graphpad" / layer).rglob("*.py"):
            used = set(re.findall(r"from \.\.+(\w+)", path.read_text()))
            assert not used & {*layers[position + 1 :], "cli"}, path
