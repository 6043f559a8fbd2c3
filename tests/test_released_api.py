"""A call that worked in a release still works, and means the same.

released_api/ has the signatures of each release, which are never edited. To add those of a new one:

    python tests/test_released_api.py > tests/released_api/COMMIT.json
"""

import inspect
import json
from functools import reduce
from pathlib import Path
from types import ModuleType

import pytest

import mljax

RELEASES = sorted(Path(__file__).with_name("released_api").glob("*.json"))
# Each break that was made on purpose, as it was and as it is. The manual gives its upgrade step.
BREAKS = {"ef155c4": {"liftace.fit(weights)": ("* label_cosines", "* 'softmax'")}}
NOT_FOR_CALLING = ("Comparison", "DataError", "DataNotice")


def parameters(function):
    """Each parameter's position, or * if it has none, and its default."""
    described = {}
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        position = "*" if parameter.kind is parameter.KEYWORD_ONLY else place
        default = getattr(parameter.default, "__name__", repr(parameter.default))
        described[parameter.name] = f"{position} {default}"
    return described


def is_optional_keyword(described):
    return described.startswith("* ") and described != "* _empty"


def breaks(before, now):
    """The parameters that have moved, gone or changed their default, and new ones in the way."""
    added = (key for key in now.keys() - before if not is_optional_keyword(now[key]))
    changed = (key for key in before if now.get(key) != before[key])
    return {key: (before.get(key), now.get(key)) for key in (*changed, *added)}


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_released_functions_keep_their_arguments_and_defaults(release):
    found = {}
    for name, before in json.loads(release.read_text()).items():
        now = parameters(reduce(getattr, name.split("."), mljax))
        found |= {f"{name}({key})": change for key, change in breaks(before, now).items()}
    assert found == BREAKS.get(release.stem, {})


@pytest.mark.parametrize(
    ("function", "broken"),
    [
        (lambda x, y, *, k=1, new=2: 0, ""),
        (lambda x, y, *, k=2: 0, "k"),
        (lambda x, y: 0, "k"),
        (lambda y, x, *, k=1: 0, "xy"),
        (lambda x, y, z=0, *, k=1: 0, "z"),
        (lambda x, y, *, k=1, z: 0, "z"),
    ],
)
def test_a_break_would_be_noticed(function, broken):
    assert breaks(parameters(lambda x, y, *, k=1: 0), parameters(function)).keys() == set(broken)


def public(module, prefix=""):
    """The functions, classes and methods that the API page shows, by name."""
    for name in module.__all__:
        value = getattr(module, name)
        if isinstance(value, ModuleType):
            yield from public(value, f"{prefix}{name}.")
        elif callable(value) and name not in NOT_FOR_CALLING:
            yield prefix + name, value
        for member, method in inspect.getmembers(value) if isinstance(value, type) else ():
            is_ours = str(getattr(method, "__module__", "")).startswith("mljax.")
            if is_ours and inspect.isroutine(method) and method.__doc__ and member[0] != "_":
                yield f"{prefix}{name}.{member}", method


if __name__ == "__main__":
    lines = (f' "{name}": {json.dumps(parameters(value))}' for name, value in sorted(public(mljax)))
    print("{\n" + ",\n".join(lines) + "\n}")
