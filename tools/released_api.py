#!/usr/bin/env python3
"""Writes the test in which the compiler checks that a release's public API is still there.

usage: released_api.py understudy.json understudy_model.json >outside/tests/released_api.rs

The files are rustdoc's JSON with hidden items, as `./dev record-release` makes them. Each check is
the most demanding use that a program could have made of an item, so additions pass.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from rustdoc_json import Api, Item, Json, Scope, Unnameable, variant_of

HEADER = """\
//! The public API of understudy {version}. If this does not compile, a program written for that
//! release may not either.
//!
//! `tools/released_api.py` writes this file at each release. Do not edit it.
#![allow(warnings, clippy::all)]

trait Is<T> {{
    fn itself(self) -> T;
}}

impl<T> Is<T> for T {{
    fn itself(self) -> T {{
        self
    }}
}}

/// Takes a `T`, and nothing that merely coerces to one.
fn exactly<T>(value: impl Is<T>) -> T {{
    value.itself()
}}"""

# The compiler implements these, and stable Rust cannot name them.
UNSTABLE_TRAITS = {"Freeze", "StructuralPartialEq", "TrivialClone", "UnsafeUnpin"}


def function(scope: Scope, name: str, inputs: list[str], output: str, body: str) -> str:
    """A function with the scope's generics."""
    arrow = f" -> {output}" if output else ""
    return f"fn {name}{scope.parameters()}({', '.join(inputs)}){arrow}{scope.bounds()} {{ {body} }}"


def check_function(outer: Scope, item: Item, path: str) -> Iterator[str]:
    """Calls it with arguments as general as its parameters."""
    details = item.details
    for scope in outer.instances(details["generics"]):
        inputs = []
        names = []
        for index, (name, kind) in enumerate(details["sig"]["inputs"]):
            if name == "self" and "borrowed_ref" in kind:
                lifetime = kind["borrowed_ref"]["lifetime"] or scope.name_elided("'this")
                kind = {"borrowed_ref": {**kind["borrowed_ref"], "lifetime": lifetime}}
            names.append(f"a{index}")
            inputs.append(f"a{index}: {scope.type(kind)}")
        call = f"{path}{scope.turbofish(details['generics'])}({', '.join(names)})"
        output = scope.output(details["sig"]["output"])
        body = call if "impl " in output else f"exactly({call})"
        yield function(scope, item.name, inputs, output, body)
        if details["header"]["is_const"]:
            yield "const " + function(scope, item.name, inputs, output, call)


def check_constant(scope: Scope, item: Item, path: str, is_pattern: bool) -> Iterator[str]:
    kind = scope.type(item.details["type"])
    yield f"const _: {kind} = {path};"
    if is_pattern:
        yield f"fn pattern(value: {kind}) -> bool {{ matches!(value, {path}) }}"


def check_trait_impl(scope: Scope, owner: Item, impl: Json) -> Iterator[str]:
    trait = impl["trait"]
    if impl["is_negative"] or owner.crate.path_of(trait["id"])[-1] in UNSTABLE_TRAITS:
        return
    try:
        scope.bounds()
    except Unnameable:
        # An auto trait that depends on a private type: the JSON does not say whether it holds.
        return
    associated = [
        f"{member.name} = {scope.type(member.details['type'])}"
        for member in owner.crate.items(impl["items"])
        if member.kind == "assoc_type"
    ]
    bound = scope.path(trait, associated)
    inner = scope.with_parameter(f"Subject: ?Sized + {bound}")
    required = function(inner, "required", [], "", "")
    arguments = ", ".join([*scope.type_parameters, scope.type(impl["for"])])
    yield function(scope, "implements", [], "", f"{required} required::<{arguments}>()")


def check_impls(api: Api, item: Item) -> Iterator[str]:
    impls = [impl.details for impl in item.crate.items(item.details["impls"])]
    traits = {impl["trait"]["path"] for impl in impls if impl["trait"]}
    for impl in impls:
        if impl["blanket_impl"] or (impl["trait"] and not api.is_public(item.crate, impl["trait"])):
            continue
        generics = impl["generics"]
        if impl["is_synthetic"]:
            # rustdoc leaves the type's own bounds out of the impls of auto traits.
            generics = {**generics, "params": item.details["generics"]["params"]}
        for scope in Scope(api, item.crate).instances(generics):
            scope.set_self(impl["for"])
            if impl["trait"]:
                yield from check_trait_impl(scope, item, impl)
                continue
            for member in item.crate.items(impl["items"]):
                path = f"<{scope.self_type}>::{member.name}"
                if member.kind == "function":
                    yield from check_function(scope, member, path)
                else:
                    is_own = scope.type(member.details["type"]) == scope.self_type
                    is_pattern = is_own and "StructuralPartialEq" in traits
                    yield from check_constant(scope, member, path, is_pattern)


class Fields:
    """Those of a struct or a variant."""

    def __init__(self, item: Item) -> None:
        self.shape, contents = variant_of(item.details["kind"])
        ids = []
        is_whole = True
        if self.shape == "tuple":
            ids = contents
        elif contents:
            ids = contents["fields"]
            is_whole = not contents["has_stripped_fields"]
        self.public = item.crate.items(ids)
        self.is_exhaustive = is_whole and len(self.public) == len(ids) and item.is_exhaustive

    def pattern(self, path: str) -> str:
        """If they are exhaustive, it is also a literal."""
        bindings = [f"{field.name}: f{field.name}" for field in self.public]
        if not self.is_exhaustive:
            return f"{path} {{ {', '.join([*bindings, '..'])} }}"
        if self.shape == "tuple":
            return f"{path}({', '.join(f'f{field.name}' for field in self.public)})"
        return f"{path} {{ {', '.join(bindings)} }}" if bindings else path


def check_struct(scope: Scope, item: Item, path: str) -> Iterator[str]:
    own = path + scope.arguments(item.details["generics"])
    fields = Fields(item)
    yield function(scope, "exists", [f"_: {own}"], "", "")
    for field in fields.public:
        body = f"exactly::<&{scope.type(field.details)}>(&value.{field.name});"
        yield function(scope, "field", [f"value: {own}"], "", body)
    if fields.is_exhaustive:
        literal = fields.pattern(path)
        body = f"let {literal} = value; {literal}"
        yield function(scope, "literal", [f"value: {own}"], own, body)


def check_enum(scope: Scope, item: Item, path: str) -> Iterator[str]:
    own = path + scope.arguments(item.details["generics"])
    variants = item.crate.items(item.details["variants"])
    arms = []
    for variant in variants:
        fields = Fields(variant)
        pattern = fields.pattern(f"{path}::{variant.name}")
        arms.append(f"{pattern} => {{}}")
        uses = [f"exactly::<&{scope.type(one.details)}>(&f{one.name});" for one in fields.public]
        if fields.is_exhaustive:
            uses.append(f"let _: {own} = {pattern};")
        body = f"if let {pattern} = value {{ {' '.join(uses)} }}"
        yield function(scope, "variant", [f"value: {own}"], "", body)
    if not item.is_exhaustive or len(variants) < len(item.details["variants"]):
        return
    body = f"match value {{ {' '.join(arms)} }}"
    yield function(scope, "exhaustive", [f"value: {own}"], "", body)
    if all(variant.details["kind"] == "plain" for variant in variants):
        number = -1
        for variant in variants:
            given = variant.details["discriminant"]
            number = int(given["value"]) if given else number + 1
            yield f"const _: () = assert!({path}::{variant.name} as i128 == {number});"


def check_trait(scope: Scope, item: Item, path: str) -> Iterator[str]:
    """Implements it for a type that is `Send` and little else, and uses it as a bound."""
    trait = path + scope.arguments(item.details["generics"])
    scope.self_type = "Own"
    methods = []
    for member in item.crate.items(item.details["items"]):
        if member.kind != "function" or member.details["generics"]["params"]:
            raise NotImplementedError(f"{path}::{member.name} is not a plain method")
        signature = member.details["sig"]
        inputs = [f"{name}: {scope.type(kind)}" for name, kind in signature["inputs"]]
        if not member.details["has_body"]:
            output = scope.output(signature["output"])
            methods.append(function(scope, member.name, inputs, output, "loop {}"))
    yield f"struct Own(std::cell::Cell<()>); impl {trait} for Own {{ {' '.join(methods)} }}"
    implied = scope.all_of(item.details["bounds"]) or "Sized"
    yield f"fn implies(value: impl {trait}) -> impl {implied} {{ value }}"
    if item.details["is_dyn_compatible"]:
        yield f"fn object(_: &dyn {trait}) {{}}"


def check(api: Api, item: Item, path: str) -> Iterator[str]:
    outer = Scope(api, item.crate)
    if item.kind == "function":
        yield from check_function(outer, item, path)
        return
    if item.kind == "constant":
        yield from check_constant(outer, item, path, is_pattern=False)
        return
    for scope in outer.instances(item.details["generics"]):
        if item.kind == "struct":
            yield from check_struct(scope, item, path)
        elif item.kind == "enum":
            yield from check_enum(scope, item, path)
        elif item.kind == "trait":
            yield from check_trait(scope, item, path)
        elif item.kind == "type_alias":
            own = path + scope.arguments(item.details["generics"])
            meaning = scope.type(item.details["type"])
            yield function(scope, "alias", [f"value: {own}"], meaning, "exactly(value)")
        else:
            raise NotImplementedError(f"{path} is a {item.kind}")
    if item.kind in ("struct", "enum"):
        yield from check_impls(api, item)


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    api = Api([Path(name) for name in sys.argv[1:]])
    lines = [HEADER.format(version=api.version)]
    for path, item in sorted(api.exports.items()):
        try:
            checks = list(check(api, item, path))
        except Unnameable as error:
            sys.exit(f"{path} uses {error}, which no program can name; export it, or hide that use")
        lines += ["", f"// {path}", "#[rustfmt::skip]", "const _: () = {"]
        # Each has a block of its own, so that their names may repeat.
        lines += [f"    {{ {one} }}" for one in checks]
        lines.append("};")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
