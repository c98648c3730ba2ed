"""The public interface can only grow from the one in abi/python.txt.

Each line there is a fact that programs may rely on. With TEST_RECORD=1 the test adds the new ones.
"""

import inspect
import os
from types import ModuleType

import pytest
from jobs import ROOT

import sa2a
import sa2a.dask

# Only the package makes these, so their constructors are not public.
RETURNED = {"Chunk", "Communicator", "Partition", "Partitions", "Report", "WorkerReport"}

PROTOCOLS = {
    *("__enter__", "__exit__", "__iter__", "__aiter__", "__len__", "__getitem__", "__delitem__"),
    *("__arrow_c_stream__", "__dlpack__", "__dlpack_device__"),
}


def facts_of_function(name, function):
    """The required parameters share a line, so that a new one changes it."""
    required = []
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        text = str(parameter.replace(annotation=parameter.empty))
        if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
            text += f" at {position}"
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.KEYWORD_ONLY):
            text += f" {parameter.kind.description}"
        if parameter.default is parameter.empty and not text.startswith("*"):
            required.append(text)
        else:
            yield f"{name} takes {text}"
    yield f"{name} {'async ' * inspect.iscoroutinefunction(function)}def({', '.join(required)})"


def facts_of_class(name, kind):
    yield f"{name} class"
    members = set()
    for base in kind.__mro__[:-1]:
        if base.__module__.startswith("sa2a"):
            members |= {*vars(base), *inspect.get_annotations(base)}
        if base is not kind and "._" not in base.__module__:
            yield f"{name} is a {base.__module__}.{base.__name__}"
    if kind.__name__ not in RETURNED:
        yield from facts_of_function(name, kind)
    for key in members:
        if key in PROTOCOLS:
            yield f"{name}.{key} protocol"
        elif not key.startswith("_"):
            yield from facts_of(f"{name}.{key}", getattr(kind, key, None))


def facts_of(name, thing):
    if inspect.ismodule(thing):
        for key in thing.__all__:
            yield from facts_of(f"{name}.{key}", getattr(thing, key))
    elif inspect.isclass(thing):
        yield from facts_of_class(name, thing)
    elif callable(thing):
        yield from facts_of_function(name, thing)
    else:
        yield f"{name} attribute"


def check(path, modules, record=False):
    facts = {fact for module in modules for fact in facts_of(module.__name__, module)}
    lost = sorted(set(path.read_text().splitlines()) - facts)
    assert not lost, "these are gone or have changed:\n" + "\n".join(lost)
    if record:
        path.write_text("".join(f"{fact}\n" for fact in sorted(facts)))


def test_the_interface_has_only_grown():
    check(ROOT / "abi/python.txt", [sa2a, sa2a.dask], os.environ.get("TEST_RECORD") == "1")


SAMPLE = """
__all__ = ["Fault", "Thing"]
class Fault(ValueError):
    def __init__(self, text): ...
class Thing:
    size = property()
    def send(self, to, data=b"", *, timeout=None): ...
"""


def sample(old="", new=""):
    module = ModuleType("sa2a_sample")
    exec(SAMPLE.replace(old, new), vars(module))
    return [module]


@pytest.fixture
def recorded(tmp_path):
    path = tmp_path / "python.txt"
    path.touch()
    check(path, sample(), record=True)
    return path


@pytest.mark.parametrize(
    "change",
    [
        (', "Thing"', ""),
        ("ValueError", "KeyError"),
        ("text", "message"),
        ("size", "_size"),
        ("def send", "async def send"),
        ("to, ", "to, /, "),
        ("to, ", "to, tag=0, "),
        ("*, ", "*, tag, "),
        ('data=b"", *', '*, data=b""'),
        ("None", "1"),
    ],
    ids=str,
)
def test_a_change_fails_and_is_not_recorded(recorded, change):
    before = recorded.read_text()
    with pytest.raises(AssertionError, match="gone or have changed"):
        check(recorded, sample(*change), record=True)
    assert recorded.read_text() == before


@pytest.mark.parametrize(
    "addition",
    [("size", "rank = size"), ("*, ", "*, tag=0, "), ("*, ", "tag=0, *, ")],
    ids=str,
)
def test_an_addition_passes_and_is_guarded_once_recorded(recorded, addition):
    check(recorded, sample(*addition))
    check(recorded, sample())
    check(recorded, sample(*addition), record=True)
    with pytest.raises(AssertionError, match="gone or have changed"):
        check(recorded, sample())
