"""Reads rustdoc's JSON, and writes its types as a program outside the crate would."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

Json = Any
# Where an item is defined, which is the same in every crate's JSON.
Definition = tuple[str, ...]

# That of Rust 1.95. The format is unstable, so read its changelog before raising this.
FORMAT_VERSION = 57
PUBLIC_CRATE_NAMES = {"alloc": "std", "core": "std", "std": "std", "serde_core": "serde"}


class Unnameable(Exception):
    """The public API mentions an item that it does not export."""


def variant_of(value: Json) -> tuple[str, Json]:
    """The name and the contents of a serialised enum."""
    if isinstance(value, str):
        return value, None
    [(name, contents)] = value.items()
    return name, contents


class Item:
    def __init__(self, crate: Crate, data: Json) -> None:
        self.crate = crate
        self.id: int = data["id"]
        self.name: str = data["name"]
        self.kind, self.details = variant_of(data["inner"])
        self.is_exhaustive = "non_exhaustive" not in data["attrs"]
        self.is_hidden = {"other": "#[doc(hidden)]"} in data["attrs"]


class Crate:
    def __init__(self, file: Path) -> None:
        self.data = json.loads(file.read_text())
        if self.data["format_version"] != FORMAT_VERSION:
            raise ValueError(f"{file} is not of rustdoc's format {FORMAT_VERSION}")
        self.index = {data["id"]: Item(self, data) for data in self.data["index"].values()}

    def path_of(self, item_id: int) -> Definition:
        return tuple(self.data["paths"][str(item_id)]["path"])

    def items(self, ids: list[int | None]) -> list[Item]:
        """Those that are neither private nor hidden."""
        found = [self.index[item_id] for item_id in ids if item_id in self.index]
        return [item for item in found if not item.is_hidden]


class Api:
    """What the first of some crates exports, from itself or from the others."""

    def __init__(self, files: list[Path]) -> None:
        crates = [Crate(file) for file in files]
        self.main = crates[0]
        self.version: str = self.main.data["crate_version"]
        self.definitions = {
            crate.path_of(item.id): item
            for crate in crates
            for item in crate.index.values()
            if str(item.id) in crate.data["paths"]
        }
        self.exports: dict[str, Item] = {}
        root = self.main.index[self.main.data["root"]]
        self.add_module(root, root.name)
        self.names = {item.crate.path_of(item.id): path for path, item in self.exports.items()}

    def add_module(self, module: Item, prefix: str) -> None:
        for item in module.crate.items(module.details["items"]):
            name = item.name
            if item.kind == "use":
                name = item.details["name"]
                if item.details["is_glob"]:
                    raise NotImplementedError(f"{prefix} exports {name}::*")
                item = self.definitions[module.crate.path_of(item.details["id"])]
            if item.kind == "module":
                self.add_module(item, f"{prefix}::{name}")
            else:
                self.exports[f"{prefix}::{name}"] = item

    def name(self, crate: Crate, path: Json) -> str:
        definition = crate.path_of(path["id"])
        if definition in self.names:
            return self.names[definition]
        if definition[0] in PUBLIC_CRATE_NAMES:
            # These export from their first level of modules what they define deeper down.
            return f"{PUBLIC_CRATE_NAMES[definition[0]]}::{definition[1]}::{definition[-1]}"
        raise Unnameable("::".join(definition))

    def is_public(self, crate: Crate, path: Json) -> bool:
        definition = crate.path_of(path["id"])
        return definition in self.names or definition not in self.definitions

    def implementors(self, crate: Crate, trait: Json) -> list[Json]:
        """The impls of one of the main crate's traits, in the order of their types' names."""
        definition = self.definitions[crate.path_of(trait["id"])]
        impls = [self.main.index[one].details for one in definition.details["implementations"]]
        return sorted(impls, key=lambda impl: self.name(self.main, impl["for"]["resolved_path"]))


@dataclass
class Scope:
    """The generics that are in force."""

    api: Api
    crate: Crate
    lifetimes: tuple[str, ...] = ()
    type_parameters: tuple[str, ...] = ()
    # Each is a subject and its bounds, as JSON.
    predicates: tuple[tuple[Json, list[Json]], ...] = ()
    # For a parameter whose bound is not public, the impl of the type that takes its place.
    concrete: dict[str, Json] = field(default_factory=dict)
    self_type: str = ""
    # What an elided lifetime in a function's output stands for.
    elided: str = "'_"

    def instances(self, generics: Json) -> Iterator[Scope]:
        """Adds generics. A program could meet a private bound only with the crate's own types, so
        there is a scope for each of those."""
        lifetimes = [one["name"] for one in generics["params"] if "lifetime" in one["kind"]]
        predicates = [
            ({"generic": one["name"]}, one["kind"]["type"]["bounds"]) for one in named(generics)
        ]
        for predicate in generics["where_predicates"]:
            details = predicate["bound_predicate"]
            predicates.append((details["type"], details["bounds"]))

        candidates = {}
        public = []
        for subject, bounds in predicates:
            for bound in bounds:
                trait = bound.get("trait_bound", {}).get("trait")
                if trait and not self.api.is_public(self.crate, trait):
                    candidates[subject["generic"]] = self.api.implementors(self.crate, trait)
                else:
                    public.append((subject, [bound]))
        free = [one["name"] for one in named(generics) if one["name"] not in candidates]
        for impls in itertools.product(*candidates.values()):
            yield replace(
                self,
                lifetimes=(*self.lifetimes, *lifetimes),
                type_parameters=(*self.type_parameters, *free),
                predicates=(*self.predicates, *public),
                concrete={**self.concrete, **dict(zip(candidates, impls))},
            )

    def with_parameter(self, declaration: str) -> Scope:
        return replace(self, type_parameters=(*self.type_parameters, declaration))

    def name_elided(self, lifetime: str) -> str:
        self.lifetimes += (lifetime,)
        self.elided = lifetime
        return lifetime

    def set_self(self, kind: Json) -> None:
        self.self_type = self.type(kind)
        if "'_" in self.self_type:
            self.lifetimes += ("'own",)
            self.self_type = self.self_type.replace("'_", "'own")

    def parameters(self) -> str:
        return angled([*self.lifetimes, *self.type_parameters])

    def bounds(self) -> str:
        clauses = []
        for subject, bounds in self.predicates:
            kind = self.type(subject)
            # With a binder, a bound that a concrete type fails is a condition and not an error.
            binder = "" if kind in self.type_parameters else "for<'any> "
            clauses.append(f"{binder}{kind}: {self.all_of(bounds)}")
        return f" where {', '.join(clauses)}" if clauses else ""

    def arguments(self, generics: Json) -> str:
        """The parameters of a type or a trait, as its arguments."""
        return angled([self.generic(one["name"]) for one in generics["params"]])

    def turbofish(self, generics: Json) -> str:
        arguments = angled([self.generic(one["name"]) for one in named(generics)])
        return f"::{arguments}" if arguments else ""

    def generic(self, name: str) -> str:
        if name in self.concrete:
            return Scope(self.api, self.api.main).type(self.concrete[name]["for"])
        return self.self_type if name == "Self" else name

    def output(self, kind: Json) -> str:
        if kind is None:
            return ""
        return self.type(kind, self.elided)

    def type(self, kind: Json, elided: str = "'_") -> str:
        form, details = variant_of(kind)
        if form == "primitive":
            return str(details)
        if form == "generic":
            return self.generic(details)
        if form == "resolved_path":
            return self.path(details, [], elided)
        if form == "borrowed_ref":
            lifetime = details["lifetime"] or elided
            prefix = "&" if lifetime == "'_" else f"&{lifetime} "
            mutable = "mut " if details["is_mutable"] else ""
            return prefix + mutable + self.type(details["type"], elided)
        if form == "tuple":
            members = [self.type(one, elided) for one in details]
            return f"({members[0]},)" if len(members) == 1 else f"({', '.join(members)})"
        if form == "slice":
            return f"[{self.type(details, elided)}]"
        if form == "array":
            return f"[{self.type(details['type'], elided)}; {details['len']}]"
        if form == "impl_trait":
            return f"impl {self.all_of(details, elided)}"
        if form == "dyn_trait":
            bounds = [self.path(one["trait"], [], elided) for one in details["traits"]]
            if details["lifetime"]:
                bounds.append(details["lifetime"])
            return f"(dyn {' + '.join(bounds)})"
        if form == "qualified_path":
            return self.associated_type(details)
        raise NotImplementedError(f"a type of the form {form}")

    def associated_type(self, details: Json) -> str:
        impl = self.concrete.get(details["self_type"].get("generic"))
        if impl is None:
            return f"{self.type(details['self_type'])}::{details['name']}"
        members = self.api.main.items(impl["items"])
        [member] = [one for one in members if one.name == details["name"]]
        return Scope(self.api, self.api.main).type(member.details["type"])

    def all_of(self, bounds: list[Json], elided: str = "'_") -> str:
        written = []
        for bound in bounds:
            form, details = variant_of(bound)
            if form == "outlives":
                written.append(elided if details == "'_" else details)
            elif form == "trait_bound" and not details["generic_params"]:
                maybe = "?" if details["modifier"] == "maybe" else ""
                written.append(maybe + self.path(details["trait"], [], elided))
            else:
                raise NotImplementedError(f"the bound {bound}")
        return " + ".join(written)

    def path(self, path: Json, more_arguments: list[str], elided: str = "'_") -> str:
        name = self.api.name(self.crate, path)
        if path["args"] is None:
            return name + angled(more_arguments)
        form, details = variant_of(path["args"])
        if form == "parenthesized":
            inputs = ", ".join(self.type(one) for one in details["inputs"])
            output = f" -> {self.type(details['output'])}" if details["output"] else ""
            return f"{name}({inputs}){output}"
        arguments = []
        for argument in details["args"]:
            if "lifetime" in argument:
                arguments.append(elided if argument["lifetime"] == "'_" else argument["lifetime"])
            else:
                arguments.append(self.type(argument["type"], elided))
        for constraint in details["constraints"]:
            binding, value = variant_of(constraint["binding"])
            if binding == "equality":
                arguments.append(f"{constraint['name']} = {self.type(value['type'], elided)}")
            else:
                arguments.append(f"{constraint['name']}: {self.all_of(value, elided)}")
        return name + angled(arguments + more_arguments)


def named(generics: Json) -> list[Json]:
    """The type parameters, without those that `impl Trait` makes."""
    types = [one for one in generics["params"] if "lifetime" not in one["kind"]]
    return [one for one in types if not one["kind"]["type"]["is_synthetic"]]


def angled(items: list[str]) -> str:
    return f"<{', '.join(items)}>" if items else ""
