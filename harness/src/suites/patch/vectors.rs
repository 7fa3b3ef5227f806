//! `patch verify`: patches that someone else made, from a file.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;
use understudy_model::notation;
use understudy_model::patch::{Abi, Case, Context, Patch, rules};

use super::Patching;
use crate::engine::testing::{TestOptions, verdict_methods};
use crate::engine::{SavedCase, Settings, Subject, Suite, search};
use crate::error::{Context as _, Error, Result};
use crate::files::{JSON_LEN_MAX, read_json};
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

/// What `understudy patch verify` does: executes the patches in a JSON file of vectors.
///
/// ```no_run
/// understudy::patch::Verify::new("tests/vectors.json").assert_clean();
/// ```
#[must_use = "nothing is verified until `assert_clean` or `run` is called"]
pub struct Verify {
    file: PathBuf,
    options: TestOptions,
}

impl Verify {
    /// Creates a check of the vectors in this JSON file, which must have from 1 to 100,000.
    pub fn new(file: impl Into<PathBuf>) -> Self {
        Self {
            file: file.into(),
            options: TestOptions::default(),
        }
    }

    verdict_methods!();

    /// Executes the patches on the emulator and returns the report, without saving any case. It fails if the file is
    /// unreadable or invalid.
    pub fn run(self) -> Result<Report> {
        verify(&self.file, &self.options.load::<Patching>()?)
    }
}

/// Whether a saved case carries its own patch, and so needs no other subject.
pub fn is_vector(saved: &SavedCase) -> bool {
    saved.suite == Patching::NAME
        && saved.spec.as_deref().is_none_or(|spec| spec == SUBJECT)
        && saved.has_part("patch")
}

/// The subject whose answer is the case's own bytes.
pub fn subject() -> Subject<Patching> {
    Subject::pure(SUBJECT, |case: &Case| {
        Some(Patch::new(case.site, case.patch.clone()))
    })
}

pub fn verify(path: &Path, settings: &Settings) -> Result<Report> {
    let vectors = read_json::<VectorFile>(path, "a file of patch vectors", JSON_LEN_MAX)?.vectors;
    if !(1..=VECTORS_MAX).contains(&vectors.len()) {
        return Err(format!(
            "it has {} vectors, and must have from 1 to the limit of {VECTORS_MAX}",
            vectors.len()
        ))
        .in_file(path);
    }
    let mut settings = settings.clone();
    let mut cases = Vec::new();
    let mut names = HashSet::new();
    let mut expected = Vec::new();
    for (index, vector) in vectors.into_iter().enumerate() {
        let place = format!("{}: vectors[{index}] `{}`", path.display(), vector.name);
        let (case, rules) = vector.into_case().context(&place)?;
        if !names.insert(case.name.clone()) {
            return Err("an earlier vector has the same name").context(place);
        }
        for rule in rules {
            settings
                .policy
                .expected
                .insert((rule.into(), case.name.clone()));
            expected.push((case.name.clone(), rule));
        }
        cases.push(case);
    }
    let mut run = search::judge(&subject(), &cases, &settings)?;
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
    Ok(settings.policy.report(vec![run]))
}

impl Vector {
    /// The case, and the rules that it is expected to break.
    fn into_case(self) -> Result<(Case, Vec<&'static str>)> {
        if self.name.is_empty() {
            return Err(Error::new("`name` is empty"));
        }
        if self.patch.is_empty() {
            return Err(Error::new("`patch` is empty"));
        }
        let mut case = Case::new(self.abi, self.site, self.hook);
        case.name = self.name;
        case.patch = self.patch;
        case.context = self.context.unwrap_or_default();
        case.check().map_err(Error::new)?;
        let names = || rules::ALL.iter().map(|rule| rule.name);
        let known = |name: &String| {
            let rule = names().find(|rule| name.trim().eq_ignore_ascii_case(rule));
            rule.ok_or_else(|| {
                let rules = names().collect::<Vec<_>>().join(", ");
                Error::new(format!(
                    "unknown rule `{name}` in `expected`; the rules are {rules}"
                ))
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
