"""docs/api.md has every public name, with its true signature."""

import inspect
import re
from functools import reduce
from pathlib import Path

import pytest

import convclf as cc

PAGE = (Path(__file__).parent.parent / "docs" / "api.md").read_text(encoding="utf-8")
ENTRIES = dict(re.findall(r"^\| `([\w.]+)(\(.*?\))?` \| \S", PAGE, re.MULTILINE))


def public_names(module, prefix=""):
    for name in module.__all__:
        if inspect.ismodule(value := getattr(module, name)):
            yield from public_names(value, f"{prefix}{name}.")
        else:
            yield prefix + name


def plain_signature(value):
    parameters = inspect.signature(value).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(bare)).replace("'", '"')


def test_every_public_name_is_listed():
    assert not set(public_names(cc)) - set(ENTRIES)


@pytest.mark.parametrize("name", ENTRIES)
def test_entry_is_true(name):
    value = reduce(getattr, name.split("."), cc)
    if ENTRIES[name]:
        assert ENTRIES[name] == plain_signature(value)
    else:  # only what the library builds for the user, or a base class, goes without a signature
        assert inspect.isclass(value)
        assert not hasattr(value, "fit")
