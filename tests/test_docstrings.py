"""Public names have docstrings, and those that users call name each of their arguments."""

import ast
import importlib
import inspect
import re
from pathlib import Path

import pytest

import jaxrr

PACKAGE = Path(__file__).parent.parent / "jaxrr"
PARTS = sorted({path.relative_to(PACKAGE).parts[0] for path in PACKAGE.rglob("*.py")})
NAMESPACES = "kernels designs sampling datasets plots embedding random diagnostics"
PROPERTIES = {"property", "cached_property", "setter"}


def definitions(body, owners=()):
    """Public classes, functions and methods, with their paths. Local functions are not public."""
    for node in body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            if not node.name.startswith("_"):
                yield (*owners, node.name), node
                if isinstance(node, ast.ClassDef):
                    yield from definitions(node.body, (*owners, node.name))
        else:
            yield from definitions(ast.iter_child_nodes(node), owners)


def is_property(node):
    return any(ast.unparse(one).split(".")[-1] in PROPERTIES for one in node.decorator_list)


def overrides_documented(module, names):
    if len(names) == 1:
        return False
    owner = importlib.import_module(module)
    for name in names[:-1]:
        owner = getattr(owner, name)
    inherited = (vars(base).get(names[-1]) for base in owner.__mro__[1:])
    return any(method is not None and method.__doc__ for method in inherited)


def undocumented(path):
    module = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    module = module.removesuffix(".__init__")
    tree = ast.parse(path.read_text(encoding="utf-8"))
    if not ast.get_docstring(tree):
        yield module
    for names, node in definitions(tree.body):
        if not (
            ast.get_docstring(node) or is_property(node) or overrides_documented(module, names)
        ):
            yield ".".join([module, *names])


def own_docstring(value):
    """Without the signature that dataclasses and named tuples put in place of a missing one."""
    text = inspect.getdoc(value) or ""
    return "" if text.startswith(f"{value.__name__}(") else text


def unnamed_arguments(value):
    """Those that neither head an entry, as in `low, high: ...`, nor stand in backticks."""
    text, constructor = own_docstring(value), value
    if inspect.isclass(value):
        constructor = value.__new__ if value.__init__ is object.__init__ else value.__init__
        if not inspect.isfunction(constructor) or constructor.__module__ == "typing":
            return []  # an exception, a protocol, or a class that takes nothing
        if constructor.__name__ == "__init__":
            text += "\n" + inspect.cleandoc("\n" + (constructor.__doc__ or ""))
    mentions = re.findall(r"^ +([\w*, ]+):", text, re.MULTILINE) + re.findall(r"`([^`]+)`", text)
    named = {"self", "cls", "_cls", *re.findall(r"\w+", " ".join(mentions))}
    return [name for name in inspect.signature(constructor).parameters if name not in named]


def gaps(members):
    found = {
        name: unnamed_arguments(value)
        for name, value in members.items()
        if inspect.isclass(value) or inspect.isroutine(value) or hasattr(value, "__wrapped__")
    }
    return {name: arguments for name, arguments in found.items() if arguments}


@pytest.mark.parametrize("part", PARTS)
def test_every_public_name_has_a_docstring(part):
    paths = [PACKAGE / part] if part.endswith(".py") else sorted((PACKAGE / part).rglob("*.py"))
    missing = [name for path in paths for name in undocumented(path)]
    assert not missing, f"These have no docstring: {', '.join(missing)}"


@pytest.mark.parametrize("namespace", ["jaxrr", *NAMESPACES.split()])
def test_exported_callables_name_their_arguments(namespace):
    module = jaxrr if namespace == "jaxrr" else getattr(jaxrr, namespace)
    missing = gaps({name: getattr(module, name) for name in module.__all__})
    assert not missing, f"These arguments are not described: {missing}"


def test_the_methods_of_a_fit_name_their_arguments():
    from jaxrr.models.fit import Fit

    methods = inspect.getmembers(Fit, lambda one: inspect.isfunction(one) or inspect.ismethod(one))
    missing = gaps({name: one for name, one in methods if not name.startswith("_")})
    assert not missing, f"These arguments are not described: {missing}"


def test_a_word_in_passing_does_not_describe_an_argument():
    def function(data, low, high, level, *rest):
        """Summarise the data at this `level`.

        Args:
            low, high: the ends.
        """

    assert unnamed_arguments(function) == ["data", "rest"]
