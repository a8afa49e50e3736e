import doctest
import inspect
import re
import sys
import typing

import jax
import numpy as np
import pytest

import graphpad as gp

from helpers import ROOT, run_python

MODULES = {"gp": gp, "gp.io": gp.io, "gp.interop": gp.interop}
ONLY_RETURNED = (gp.DenseView, gp.Epoch, gp.GraphPart, gp.HeldOut, gp.Layer, gp.MovingGraph)


def parameters_of(function):
    return [p for p in inspect.signature(function).parameters.values() if p.name != "self"]


def signature(function):
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters_of(function)]))


def takes_arguments(value):
    """Whether this is a function, a method, or a class that users construct."""
    if any(value is cls for cls in ONLY_RETURNED):
        return False
    return inspect.isroutine(value) or inspect.isfunction(getattr(value, "__init__", None))


def members_of(value):
    """The public methods, properties and fields of a class. A field's value may be `None`."""
    if not inspect.isclass(value) or issubclass(value, Exception):
        return {}
    inherited = {
        name
        for base in (gp.Graph, np.ndarray, tuple)
        if base in value.__mro__[1:]
        for name in dir(base)
    }
    inherited |= {"replace"} if value is gp.Layer else set()  # It only raises.
    names = sorted({*dir(value), *value.__annotations__} - inherited)
    return {name: getattr(value, name, None) for name in names if not name.startswith("_")}


def public_names(module):
    """Everything that a module exports, and its members, under names such as `"Graph.replace"`."""
    for name in module.__all__:
        value = getattr(module, name)
        yield name, value
        for member, found in members_of(value).items():
            yield f"{name}.{member}", found


def public_api():
    for prefix, module in MODULES.items():
        for name, value in public_names(module):
            yield f"{prefix}.{name}{signature(value) if takes_arguments(value) else ''}"


def reference_entries():
    """The name, the argument list and the description in each row of the API page."""
    reference = (ROOT / "docs/api.md").read_text()
    return re.findall(r"(?m)^\| `([^`(]+)(\(.*?\))?` \| (.*) \|$", reference)


def test_the_public_names_and_arguments_are_pinned():
    assert list(public_api()) == (ROOT / "tests/project/public_api.txt").read_text().splitlines()
    for module in MODULES.values():
        assert {name for name in vars(module) if not name.startswith("_")} == set(module.__all__)


@pytest.mark.parametrize("prefix", MODULES)
def test_the_reference_has_every_name_with_its_arguments(prefix):
    listed = {name: arguments for name, arguments, _ in reference_entries()}
    for name, value in public_names(MODULES[prefix]):
        if inspect.ismodule(value):
            continue
        assert name in listed
        assert bool(listed[name]) == takes_arguments(value), name
        if takes_arguments(value):
            names = re.findall(r"(?:^\(|, )\**(\w+)", listed[name])
            assert names == [parameter.name for parameter in parameters_of(value)], name


def test_each_entry_of_the_reference_is_a_sentence_that_stands_alone():
    for name, _, description in reference_entries():
        assert re.fullmatch(r"[A-Z][a-z]+s\b.*\.", description), name
        assert not re.search(r"\b(it|likewise|the same)\b", description), name


DEFINED = {
    f"{prefix}.{name}": value
    for prefix, module in MODULES.items()
    for name, value in public_names(module)
    if inspect.isroutine(value) or inspect.isclass(value)
}
WITH_EXAMPLES = DEFINED | {
    f"{prefix}.{name}": value
    for prefix, module in MODULES.items()
    for name, value in public_names(module)
    if isinstance(value, property) and ">>>" in value.__doc__
}


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_every_function_class_and_method_has_an_example_that_runs(name):
    names = {"gp": gp, "np": np, "jax": jax}
    test = doctest.DocTestParser().get_doctest(
        WITH_EXAMPLES[name].__doc__ or "", names, name, None, 0
    )
    assert test.examples
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    assert runner.run(test).failed == 0


def test_the_source_of_every_function_class_and_method_is_found():
    for name, value in DEFINED.items():
        assert re.search(rf"(def|class) {name.rpartition('.')[2]}\b", inspect.getsource(value))


def classes_in(hint):
    yield from [hint] if isinstance(hint, type) else []
    for argument in hint if isinstance(hint, list) else typing.get_args(hint):
        yield from classes_in(argument)


def test_every_class_that_is_returned_is_exported():
    returned = set()
    for module in MODULES.values():
        for _, value in public_names(module):
            if inspect.isroutine(function := getattr(value, "fget", value)):
                hints = typing.get_type_hints(function, localns={"BCOO": object})
                returned.update(classes_in(hints.get("return")))
    assert gp.Epoch in returned
    assert {x for x in returned if x.__module__.startswith("graphpad")} <= {*DEFINED.values()}


@pytest.mark.parametrize("prefix", MODULES)
def test_every_property_and_field_is_described(prefix):
    module = MODULES[prefix]
    for name in module.__all__:
        owner = getattr(module, name)
        for member, value in members_of(owner).items():
            if isinstance(value, property):
                assert value.__doc__, f"{name}.{member}"
            elif not inspect.isroutine(value):
                assert re.search(rf"(?m)^ +{member}: ", owner.__doc__), f"{name}.{member}"


def test_importing_needs_no_optional_library():
    script = "import sys, jax; a = {*sys.modules}; import graphpad.__main__"
    script += "; print(*{*sys.modules} - a)"
    imported = {name.split(".")[0] for name in run_python("-c", script).stdout.split()}
    assert imported - sys.stdlib_module_names <= {"graphpad", "jax", "jaxlib", "numpy"}


def test_the_folders_are_those_of_the_architecture_and_import_one_way():
    table = re.findall(
        r"(?m)^\| (`\w+/`(?:, `\w+/`)*) \|", (ROOT / "docs/architecture.md").read_text()
    )
    folders, package = re.findall(r"\w+", " ".join(table)), ROOT / "graphpad"
    loose = {"__init__.py", "__main__.py", "py.typed", "__pycache__"}
    assert {path.name for path in package.iterdir()} - loose == set(folders)
    for position, folder in enumerate(folders):
        for path in (package / folder).rglob("*.py"):
            to_the_top = r"\." * len(path.relative_to(package).parts)
            used = set(re.findall(rf"from {to_the_top}(\w+)", path.read_text()))
            assert not used & set(folders[:position]), path
