//! Which code of a program the user has chosen, by function and by module.

use std::path::Path;

use super::Job;
use super::witness::Survey;
use crate::error::{Context, Result};
use crate::frames::map::{Function, Map};
use crate::frames::selection::{FunctionPattern, ModulePattern};

/// How the user has asked for a function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Request {
    /// It is not checked.
    None,
    /// With all the rest of its module, or of the program.
    Implied,
    ByPattern,
    ByName,
}

pub struct Choice {
    functions: Vec<FunctionPattern>,
    modules: Vec<ModulePattern>,
}

/// Whether a name is that of a function with no symbol, as `0x4005a8` and `libc.so.6+0x1e284` are.
pub fn is_address(name: &str) -> bool {
    name.starts_with("0x") || name.contains("+0x")
}

fn is_match(pattern: &FunctionPattern, function: &Function) -> bool {
    // An address that stands for a name has dots that part nothing, as in `libc.so.6+0x1e284`.
    pattern.text == function.name
        || function
            .symbols
            .iter()
            .any(|symbol| pattern.matches(symbol))
}

impl Choice {
    pub fn new(job: &Job) -> Self {
        Self {
            functions: job
                .functions
                .iter()
                .map(|text| FunctionPattern::new(text))
                .collect(),
            modules: job
                .modules
                .iter()
                .map(|text| ModulePattern::new(text))
                .collect(),
        }
    }

    pub fn has_module(&self, path: &Path) -> bool {
        self.modules.is_empty() || self.modules.iter().any(|module| module.matches(path))
    }

    /// Whether any of the module around an address may be checked.
    pub fn has_module_at(&self, map: &Map, address: u64) -> bool {
        match map.find(address) {
            Some((binary, _)) => self.has_module(&binary.path),
            None => self.modules.is_empty(),
        }
    }

    /// For a function of a module that may be checked.
    pub fn request(&self, function: &Function) -> Request {
        if self.functions.is_empty() {
            return Request::Implied;
        }
        let matching = self.functions.iter().filter(|one| is_match(one, function));
        let requests = matching.map(|one| {
            if one.has_wildcard() {
                Request::ByPattern
            } else {
                Request::ByName
            }
        });
        requests.max().unwrap_or(Request::None)
    }

    /// Sentences about what was asked for and could not be checked. After a whole run, a name that nothing has is an
    /// error.
    pub fn shortfalls(&self, job: &Job, survey: &Survey, is_whole: bool) -> Result<Vec<String>> {
        let mut found = Vec::new();
        for module in &self.modules {
            let mut watched = survey.watched_functions();
            let has_run = watched.any(|function| {
                let place = survey.map.find(function.span.address);
                place.is_some_and(|(binary, _)| module.matches(&binary.path))
            });
            if is_whole && !survey.map.binaries().any(|one| module.matches(&one.path)) {
                let cause = format!("it has run no code of a module `{}`", module.text);
                return Err(cause).in_file(&job.program);
            }
            if !has_run && self.functions.is_empty() {
                found.push(format!("nothing of `{}` ran", module.text));
            }
        }
        let binaries = || {
            survey
                .map
                .binaries()
                .filter(|one| self.has_module(&one.path))
        };
        for wanted in &self.functions {
            let text = &wanted.text;
            if !survey.watched_functions().any(|one| is_match(wanted, one)) {
                let symbols = || binaries().flat_map(|binary| binary.symbols.names());
                if is_whole && !symbols().any(|symbol| wanted.matches(symbol)) {
                    let hint =
                        similar(text, symbols()).map(|symbol| format!("; is it `{symbol}`?"));
                    let whose = if self.modules.is_empty() {
                        "neither it nor its libraries have"
                    } else {
                        "none of the chosen modules has"
                    };
                    let cause = format!("{whose} a function `{text}`{}", hint.unwrap_or_default());
                    return Err(cause).in_file(&job.program);
                }
                found.push(format!("`{text}` never ran"));
            }
            if binaries().any(|binary| binary.symbols.indirect.contains(text)) {
                found.push(format!(
                    "`{text}` is an indirect function, whose code only chooses an implementation; name that one"
                ));
            }
        }
        Ok(found)
    }
}

/// A mangled symbol whose last part is that of a name.
fn similar<'a>(name: &str, mut symbols: impl Iterator<Item = &'a String>) -> Option<&'a String> {
    let stem = name.split('(').next()?.rsplit("::").next()?;
    let mangled = format!("{}{stem}", stem.len());
    symbols.find(|symbol| symbol.contains(&mangled))
}
