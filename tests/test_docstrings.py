"""Holds the docstrings of public names, from which the API reference is built, to the code."""

import inspect
import re
from pathlib import Path

import pytest

import gpuclust

REFERENCE = Path(__file__).parents[1] / "docs" / "reference.rst"


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("gpuclust")


def exported():
    for module in gpuclust, gpuclust.metrics, gpuclust.plot, gpuclust.dask:
        for name in module.__all__:
            if callable(thing := getattr(module, name)):
                yield f"{module.__name__}.{name}", thing


def with_methods():
    for name, thing in exported():
        yield name, thing
        if inspect.isclass(thing):
            for own, method in inspect.getmembers(thing, inspect.isroutine):
                if not own.startswith("_") and is_ours(method):
                    yield f"{name}.{own}", method


def listed(docstring):
    """The names in a numpydoc Parameters section."""
    section = re.search(r"^Parameters\n-+\n(.*?)(?=^\w[\w ]*\n-+$|\Z)", docstring, re.M | re.S)
    heads = re.findall(r"^[*\w][*\w, ]*", section[1] if section else "", re.M)
    return sorted(re.findall(r"\w+", " ".join(heads)))


def parameters(thing):
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return []
    return sorted(set(inspect.signature(thing).parameters) - {"self"})


def test_each_docstring_lists_its_parameters_and_no_others():
    wrong = {}
    for name, thing in with_methods():
        docstring = inspect.getdoc(thing)
        if not docstring or listed(docstring) != parameters(thing):
            wrong[name] = set(listed(docstring or "")) ^ set(parameters(thing))
    assert wrong == {}


@pytest.mark.parametrize("name", dict(exported()))
def test_the_reference_has_each_name(name):
    module = name.rpartition(".")[0]
    text = REFERENCE.read_text(encoding="utf-8")
    assert re.search(rf"^\.\. auto\w+:: ({re.escape(name)}|{re.escape(module)})$", text, re.M)
