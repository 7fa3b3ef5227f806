//! `patch verify`: patches that someone else made, from a file.

use std::collections::HashSet;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use understudy_model::notation;
use understudy_model::patch::{Abi, Case, Context, Patch, rules};

use super::Patching;
use crate::engine::{Settings, Subject, Suite, Tolerance};
use crate::error::{Context as _, Result};
use crate::files::read_json;
use crate::report::Report;

const SUBJECT: &str = "vector";

/// The most vectors in a file.
const VECTORS_MAX: usize = 100_000;

#[derive(Deserialize)]
struct VectorFile {
    vectors: Vec<Vector>,
}

/// An unknown key is refused: a misspelt or misplaced one would switch a rule off in silence.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Vector {
    name: String,
    abi: Abi,
    #[serde(with = "notation::address")]
    site: u64,
    #[serde(with = "notation::address")]
    hook: u64,
    #[serde(with = "notation::bytes")]
    patch: Vec<u8>,
    context: Option<Context>,
    expected: Option<Vec<String>>,
    #[serde(default, rename = "asm")]
    _asm: IgnoredAny,
    #[serde(default, rename = "why")]
    _why: IgnoredAny,
    #[serde(default, rename = "verified_by")]
    _verified_by: IgnoredAny,
}

/// The subject whose answer is the case's own bytes.
pub fn subject() -> Subject<Patching> {
    Subject::pure(SUBJECT, |case: &Case| {
        Some(Patch::new(case.site, case.patch.clone()))
    })
}

pub fn verify(path: &Path, settings: &Settings) -> Result<Report> {
    let vectors = read_json::<VectorFile>(path, "a file of patch vectors")?.vectors;
    if !(1..=VECTORS_MAX).contains(&vectors.len()) {
        return Err(format!(
            "it has {} vectors, and must have from 1 to the limit of {VECTORS_MAX}",
            vectors.len()
        ))
        .in_file(path);
    }
    let mut settings = settings.clone();
    let (mut cases, mut names, mut expected) = (Vec::new(), HashSet::new(), Vec::new());
    for (index, vector) in vectors.into_iter().enumerate() {
        let place = format!("{}: vectors[{index}] `{}`", path.display(), vector.name);
        let (case, rules) = vector.into_case().context(&place)?;
        if !names.insert(case.name.clone()) {
            return Err("an earlier vector has the same name").context(place);
        }
        for rule in rules {
            settings
                .baseline
                .add(Patching::NAME, SUBJECT, rule, &case.name);
            expected.push((case.name.clone(), rule));
        }
        cases.push(case);
    }
    let mut run = settings.judge(&subject(), &cases, Tolerance::None)?;
    let found: HashSet<(&str, &str)> = run
        .findings
        .iter()
        .flat_map(|finding| {
            finding
                .locations
                .iter()
                .map(|name| (name.as_str(), finding.rule.as_str()))
        })
        .collect();
    run.absent_defects = expected
        .iter()
        .filter(|(name, rule)| !found.contains(&(name, rule)))
        .map(|(name, rule)| format!("{rule} in `{name}`"))
        .collect();
    Ok(Report::new(vec![run]))
}

impl Vector {
    /// The case, and the rules that it is expected to break.
    fn into_case(self) -> Result<(Case, Vec<&'static str>), String> {
        if self.name.is_empty() || self.patch.is_empty() {
            return Err(format!(
                "`{}` is empty",
                if self.name.is_empty() {
                    "name"
                } else {
                    "patch"
                }
            ));
        }
        let mut case = Case::new(self.abi, self.site, self.hook);
        (case.name, case.patch, case.context) =
            (self.name, self.patch, self.context.unwrap_or_default());
        case.check()?;
        let names = || rules::ALL.iter().map(|rule| rule.name);
        let known = |name: &String| {
            let rule = names().find(|rule| name.trim().eq_ignore_ascii_case(rule));
            rule.ok_or_else(|| {
                format!(
                    "unknown rule `{name}` in `expected`; the rules are {}",
                    names().collect::<Vec<_>>().join(", ")
                )
            })
        };
        Ok((
            case,
            self.expected
                .iter()
                .flatten()
                .map(known)
                .collect::<Result<_, _>>()?,
        ))
    }
}
