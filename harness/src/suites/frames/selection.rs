//! `--function` and `--module`: which code is checked.

use std::borrow::Cow;
use std::path::Path;

use wildmatch::WildMatch;

/// A function's name as the user gives it: a symbol, a demangled name or a pattern of either.
pub struct FunctionPattern {
    pub text: String,
    pattern: WildMatch,
}

impl FunctionPattern {
    pub fn new(text: &str) -> Self {
        Self {
            text: text.trim().to_owned(),
            pattern: WildMatch::new(&without_spaces(text)),
        }
    }

    pub fn has_wildcard(&self) -> bool {
        self.text.contains(['*', '?'])
    }

    /// `name` is a symbol, or the address that stands for one.
    pub fn matches(&self, name: &str) -> bool {
        // A part or a copy that the compiler has made, such as `f.cold`, belongs to its function.
        let ends = name.match_indices('.').map(|(index, _)| index);
        let mut wholes = ends.chain([name.len()]).map(|end| &name[..end]);
        wholes.any(|whole| self.matches_whole(whole))
    }

    fn matches_whole(&self, symbol: &str) -> bool {
        if self.pattern.matches(symbol) {
            return true;
        }
        let full = demangled(symbol);
        if full == symbol {
            return false;
        }
        let untagged = without_abi_tags(&full);
        let plain = plain_name(&untagged);
        let untemplated = without_template_arguments(plain);
        [&full, untagged.as_str(), plain, &untemplated]
            .into_iter()
            .any(|name| self.pattern.matches(&without_spaces(name)))
    }
}

/// A file's name or path as the user gives it, or a pattern of either.
pub struct ModulePattern {
    pub text: String,
    pattern: WildMatch,
}

impl ModulePattern {
    pub fn new(text: &str) -> Self {
        Self {
            text: text.trim().to_owned(),
            pattern: WildMatch::new(text.trim()),
        }
    }

    /// `libc`, `libc.so` and `libc.so.6` all name `/lib/libc.so.6`.
    pub fn matches(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let ends = name.match_indices('.').map(|(index, _)| index);
        let mut stems = ends.chain([name.len()]).map(|end| &name[..end]);
        stems.any(|stem| self.pattern.matches(stem))
            || self.pattern.matches(&path.to_string_lossy())
            || is_same_file(self.text.as_ref(), path)
    }
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    matches!((one.canonicalize(), other.canonicalize()), (Ok(one), Ok(other)) if one == other)
}

/// A C++ or Rust symbol as its source spells it. Any other stays as it is.
pub fn demangled(symbol: &str) -> Cow<'_, str> {
    if symbol.starts_with("_Z") || symbol.starts_with("_R") {
        addr2line::demangle_auto(symbol.into(), None)
    } else {
        symbol.into()
    }
}

/// Demanglers and people place spaces differently.
fn without_spaces(text: &str) -> String {
    text.split_whitespace().collect()
}

/// gcc adds `[abi:cxx11]` to the name of a function that returns a `std::string`.
fn without_abi_tags(full: &str) -> String {
    let mut parts = full.split("[abi:");
    let mut untagged = parts.next().unwrap_or_default().to_owned();
    untagged.extend(parts.map(|part| part.split_once(']').map_or("", |(_, rest)| rest)));
    untagged
}

/// `ns::f<int>` of `void ns::f<int>(char) const`.
fn plain_name(full: &str) -> &str {
    let mut depth = 0;
    let mut end = full.len();
    let has_parameters = full.trim_end_matches(" const").ends_with(')');
    for (index, character) in full.char_indices().rev() {
        let is_in_name = !has_parameters || index < end && end < full.len();
        match character {
            ')' | '>' => depth += 1,
            '(' | '<' => depth -= 1,
            ' ' if depth == 0 && is_in_name && !full[..index].ends_with("operator") => {
                return &full[index + 1..end];
            }
            _ => {}
        }
        if character == '(' && depth == 0 && !is_in_name {
            end = index;
        }
    }
    &full[..end]
}

fn without_template_arguments(name: &str) -> String {
    let mut depth = 0;
    let mut kept = String::new();
    for character in name.chars() {
        match character {
            '<' => depth += 1,
            '>' if depth > 0 => depth -= 1,
            _ if depth == 0 => kept.push(character),
            _ => {}
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_is_named_as_its_source_names_it() {
        let method = "_ZNK2ns3Box3getEPKci";
        let template = "_ZN2ns5twiceIiEET_S1_";
        let rust = "_ZN4core3fmt5write17h0123456789abcdefE";
        for (text, symbol, matches) in [
            ("f", "f", true),
            ("f", "f.cold", true),
            ("f", "ff", false),
            ("sha*_avx?", "sha256_avx2", true),
            ("sha*_avx?", "sha256_avx512", false),
            ("main.run", "main.run", true),
            (method, method, true),
            ("ns::Box::get", method, true),
            ("ns::Box::get", "_ZNK2ns3Box3getEPKci.cold", true),
            ("ns::Box::get(char const *, int) const", method, true),
            ("ns::Box::*", method, true),
            ("ns::Box", method, false),
            ("ns::twice", template, true),
            ("ns::twice<int>", template, true),
            ("ns::twice<long>", template, false),
            ("ns::name", "_ZN2ns4nameB5cxx11Ei", true),
            ("core::fmt::write", rust, true),
        ] {
            let found = FunctionPattern::new(text).matches(symbol);
            assert_eq!(found, matches, "{text} on {symbol}");
        }
    }

    #[test]
    fn a_module_is_named_with_or_without_its_version() {
        let matches = |text| ModulePattern::new(text).matches("/lib/libc.so.6".as_ref());
        assert!(
            ["libc", "libc.so", "libc.so.6", "lib?", "/lib/*"]
                .into_iter()
                .all(matches)
        );
        assert!(!["lib", "libcrypto", "c"].into_iter().any(matches));
    }
}
