"""`help()` is enough to use any public name: a plain signature, each parameter, and an example that runs."""

import doctest
import inspect
import re

import pytest

import blresearch as bl

NAMES = {name: getattr(bl, name) for name in bl.__all__ if name != "lab"}
NAMES |= {f"lab.{name}": getattr(bl.lab, name) for name in bl.lab.__all__}
PUBLIC = {
    name: value
    for name, value in NAMES.items()
    if callable(value) and not (inspect.isclass(value) and issubclass(value, Exception))
}
# Users get these from the package, and never make one.
RETURNED = {
    "Allocation",
    "Audit",
    "Diff",
    "Evaluation",
    "Frontier",
    "History",
    "Pooled",
    "Posterior",
    "Result",
    "Robustness",
}
METHODS = {
    f"Study.{name}": method
    for name, method in vars(bl.Study).items()
    if inspect.isfunction(method) and not name.startswith("_")
}


def parameters_of(name, value):
    if name in RETURNED or getattr(value, "_is_protocol", False):
        return []
    return [each for each in inspect.signature(value).parameters if each != "self"]


@pytest.mark.parametrize("name", PUBLIC | METHODS)
def test_each_parameter_is_explained(name):
    value = (PUBLIC | METHODS)[name]
    section = (inspect.getdoc(value) or "").partition("Parameters\n---")[2]
    headed = {
        word
        for line in re.findall(r"^\**(\w[\w, ]*)", section, re.MULTILINE)
        for word in re.split(r"[, ]+", line)
    }
    wanted = parameters_of(name, value)
    assert [each for each in wanted if each not in headed] == []
    assert not wanted or "Annotated" not in str(inspect.signature(value))


@pytest.mark.parametrize("name", PUBLIC | METHODS)
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BLRESEARCH_CACHE", str(tmp_path / "cache"))
    finder, runner = (
        doctest.DocTestFinder(),
        doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE),
    )
    examples = finder.find((PUBLIC | METHODS)[name], name, globs={})
    outcomes = [runner.run(each) for each in examples if name != "Study" or each.name == name]
    assert sum(outcome.attempted for outcome in outcomes) > 0, "It has no example."
    assert sum(outcome.failed for outcome in outcomes) == 0
