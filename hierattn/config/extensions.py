"""Classes from outside the package, which settings name as `module:Class`. docs/research/extending.md is the guide."""

import copy
import dataclasses
import importlib
import importlib.machinery
import importlib.util
import inspect
import sys
import typing
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pydantic

from hierattn.config.encoders import GLOBAL_ENCODERS, LOCAL_ENCODERS
from hierattn.config.kinds import Code, Kinds
from hierattn.config.models import BRANCHES, DISCRIMINATORS, MODELS
from hierattn.config.source_code import class_digest
from hierattn.config.trees import Tree, is_outside, section
from hierattn.config.validation import Outside, check_value
from hierattn.system import files
from hierattn.system.errors import UserError, suggest
from hierattn.system.runtime import start_tensorflow

#: The sections that may name an outside class: each one's kinds, and the public class that it must extend.
EXTENSIBLE: dict[str, tuple[Kinds, str]] = {
    "model": (MODELS, "CaptionModel"),
    "discriminator": (DISCRIMINATORS, "Discriminator"),
    "data.global_encoder": (GLOBAL_ENCODERS, "Encoder"),
    "data.local_encoder": (LOCAL_ENCODERS, "Encoder"),
}
#: Constructor arguments that hierattn supplies, so they are not settings.
SUPPLIED = ("words", "widths", "unknown", "seed", "vocabulary", "references", "image_paths", "setup", "name")
#: Settings that other parts read too. They stay in their section, and a class that names them gets them as well.
SHARED = ("objects", "grid", "weights")


def settings_of(kind: type) -> dict[str, tuple[Any, Any]]:
    """Each constructor argument's type and default, including those that `**kwargs` passes on to a base class."""
    found: dict[str, tuple[Any, Any]] = {}
    for owner in kind.__mro__:
        if owner is object or owner.__module__.startswith(("keras.", "tensorflow.")):
            break
        if constructor := vars(owner).get("__init__"):
            hints = typing.get_type_hints(constructor, include_extras=True)
            parameters = list(inspect.signature(constructor).parameters.values())[1:]
            for p in parameters:
                if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) and p.name not in SUPPLIED:
                    guess = type(p.default) if isinstance(p.default, int | float | str) else Any
                    found.setdefault(p.name, (hints.get(p.name, guess), p.default))
            if not any(p.kind is p.VAR_KEYWORD for p in parameters):
                break
    return found


def has_module(folder: str | Path, kind: str) -> bool:
    importlib.invalidate_caches()
    top = kind.partition(":")[0].partition(".")[0]
    spec = importlib.machinery.PathFinder.find_spec(top, [str(folder)])
    # A folder with no __init__.py counts only if the name continues into it, as in folder.module.
    return spec is not None and (spec.origin is not None or "." in kind.partition(":")[0])


def _import(name: str, folder: str | None) -> Any:
    if folder is None or not has_module(folder, name):
        return importlib.import_module(name)
    if folder not in sys.path:
        sys.path.append(folder)  # The module may import its neighbours.
    top, dot, rest = name.partition(".")
    beside, usual = importlib.machinery.PathFinder.find_spec(top, [folder]), importlib.util.find_spec(top)
    assert beside is not None
    if not beside.origin or (usual and usual.origin and Path(usual.origin).resolve() == Path(beside.origin).resolve()):
        return importlib.import_module(name)
    alias = f"{top}_{files.digest(folder)}"  # The name belongs to a library, or to another experiment's module.
    if alias not in sys.modules:
        spec = importlib.util.spec_from_file_location(alias, beside.origin)
        assert spec and spec.loader
        sys.modules[alias] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[alias]
            raise
    return importlib.import_module(alias + dot + rest)


def load(kind: str, folder: str | None, base: type) -> Any:
    """Imports the class. A fault inside the user's module keeps its traceback."""
    name, _, attribute = kind.partition(":")
    try:
        module = _import(name, folder)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        place = f"in {folder}" if folder else "beside the experiment file"
        raise UserError(f"{kind}: there is no module {name} {place}, or on the import path") from None
    fitting = [key for key, value in vars(module).items() if isinstance(value, type) and issubclass(value, base)]
    if attribute not in vars(module):
        raise UserError(f"{kind}: {name} has no {attribute}" + (f"; {suggest(attribute, fitting)}" if fitting else ""))
    if attribute not in fitting:
        raise UserError(f"{kind} must be a subclass of hierattn.{base.__name__}")
    return getattr(module, attribute)


def construct(kind: str, code: Code | None, base: type, config: Any = None, **supplied: Any) -> Any:
    """An instance with its stored settings."""
    code = code or Code()
    found = load(kind, code.folder, base)
    known = settings_of(found)
    if gone := [key for key in code.settings if key not in known]:
        raise UserError(f"{kind} no longer takes {gone[0]}, which it had when the run began")
    shared = {key: getattr(config, key) for key in SHARED if key in known and hasattr(config, key)}
    parameters = inspect.signature(found).parameters.values()
    if not any(p.kind is p.VAR_KEYWORD for p in parameters):  # It gets only what it asks for.
        supplied = {p.name: supplied[p.name] for p in parameters if p.name in supplied}
    return found(**code.settings, **{key: x for key, x in shared.items() if x is not None}, **supplied)


def _resolve_section(
    values: Mapping[str, Any], path: str, base: str, folders: Sequence[Path], standard: Sequence[str] = ()
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Splits a section whose `kind` is outside into its `standard` keys and its `Code`, with every setting checked."""
    start_tensorflow()
    kind, given = check_value(Outside, values["kind"], f"{path}.kind"), dict(values)
    earlier = given.pop("code", None) or {}  # A run to start from passes its own on.
    folder = next((str(folder.resolve()) for folder in folders if has_module(folder, kind)), earlier.get("folder"))
    found = load(kind, folder, getattr(importlib.import_module("hierattn"), base))
    known = {key: value for key, value in settings_of(found).items() if key not in SHARED or key not in standard}
    for key in given:
        if key not in (*known, *standard, "kind"):
            raise UserError(f"unknown setting {path}.{key} of {kind}; {suggest(str(key), [*known, *standard, 'kind'])}")
    settings = {}
    for key, (hint, default) in known.items():
        if key in given:
            settings[key] = _storable(check_value(hint, given.pop(key), f"{path}.{key}"))
        elif default is inspect.Parameter.empty:
            raise UserError(f"{kind} needs the setting {path}.{key}")
        elif default is None or isinstance(default, int | float | str):  # The class may change its default.
            settings[key] = default
    reads = getattr(found, "branches", ())
    if isinstance(reads, str) or not set(reads) <= set(BRANCHES):
        raise UserError(f'{kind}.branches must be a tuple of "global" and "local", not {reads!r}')
    digest = class_digest(found)
    code = Code(settings, list(reads), bool(getattr(found, "uses_reward", False)), folder, digest)
    return given, dataclasses.asdict(code)


def _storable(value: Any) -> Any:
    """The value as it will come back from a run's JSON."""
    return pydantic.TypeAdapter(Any).dump_python(value, mode="json")


def resolve(tree: Tree, folders: Sequence[Path]) -> Tree:
    """Imports the outside classes that the settings name, and moves those classes' own settings into `code`."""
    tree = copy.deepcopy(tree)
    for path, (kinds, base) in EXTENSIBLE.items():
        above, _, key = path.rpartition(".")
        parent = section(tree, above) if above else tree
        given = section(parent, key)
        if is_outside(given.get("kind")):
            standard = [key for key in kinds.keys if key != "code"]
            rest, code = _resolve_section(given, path, base, folders, standard)
            parent[key] = rest | {"code": code}
        elif given.get("code") is not None:
            raise UserError(f"unknown setting {path}.code; name a class of your own with {path}.kind: module:Class")
    for name in section(tree, "phases"):
        phase = section(tree["phases"], name)
        if "reward_terms" in phase:
            raise UserError(f"unknown setting phases.{name}.reward_terms; give reward as a list")
        if isinstance(phase.get("reward"), list) and phase.get("objective") != "gumbel":
            phase |= {
                "reward": "none",
                "reward_terms": _reward_terms(phase["reward"], f"phases.{name}.reward", folders),
            }
        for key, base in (("objective", "Objective"), ("reward", "Reward")):
            if f"{key}_code" in phase:
                raise UserError(f"unknown setting phases.{name}.{key}_code")
            given = phase[key] if isinstance(phase.get(key), dict) else {"kind": phase.get(key)}
            if is_outside(given.get("kind")):
                _, phase[f"{key}_code"] = _resolve_section(given, f"phases.{name}.{key}", base, folders)
                phase[key] = given["kind"]
    metrics = section(section(tree, "evaluation"), "metrics")
    for name, given in metrics.items():
        given = {"kind": None} | given if isinstance(given, dict) else {"kind": given}
        code = _resolve_section(given, f"evaluation.metrics.{name}", "Metric", folders)[1]
        metrics[name] = {"kind": given["kind"], "code": code}
    return tree


def _reward_terms(terms: Sequence[Any], path: str, folders: Sequence[Path]) -> Tree:
    """Each term of a list of rewards, by the name under which it is logged."""
    named: Tree = {}
    for term in terms:
        term = dict(term) if isinstance(term, dict) else {"kind": term}
        if not isinstance(kind := term.get("kind"), str) or "code" in term:
            raise UserError(f"each term of {path} must be like cider or {{kind: cider, weight: 5}}, not {term!r:.60}")
        name = kind.rpartition(":")[2]
        if is_outside(kind):
            term, code = _resolve_section(term, f"{path}.{name}", "Reward", folders, ["weight"])
            term["code"] = code
        named[f"{name}_{len(named) + 1}" if name in named else name] = term
    return named


def named_in(tree: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each outside class that stored or unresolved settings name, with its stored `Code` if there is one."""
    for key, value in tree.items():
        if (key == "reward" and isinstance(value, list)) or (key == "metrics" and isinstance(value, Mapping)):
            for item in value.values() if isinstance(value, Mapping) else value:
                yield from named_in(item if isinstance(item, Mapping) else {"kind": item})
        elif isinstance(value, Mapping):
            yield from named_in(value)
        elif key in ("kind", "objective", "reward") and is_outside(value):
            yield value, tree.get("code" if key == "kind" else f"{key}_code")


def refuse_untrusted(origin: object, named: Sequence[tuple[str, Any]]) -> None:
    if named:
        places = dict.fromkeys(
            f"{kind} from {(isinstance(code, Mapping) and code.get('folder')) or 'the import path'}"
            for kind, code in named
        )
        raise UserError(
            f"{origin} would import and run code from outside hierattn: {'; '.join(places)}. If you trust it, add "
            "--trust-code (trust_code=True in Python)"
        )
