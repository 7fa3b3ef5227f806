use std::collections::BTreeSet;
use std::fmt;
use std::path::{Component, Path, PathBuf};

use indicatif::HumanCount;
use serde::{Deserialize, Serialize, Serializer};

use super::words::{counted, percent};
use super::{Picture, Precedence};

/// A rule that a subject broke, with the smallest case that shows it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// The name of the broken rule, such as `wrong-value`.
    pub rule: String,
    /// Whether the subject declares this finding as a known defect, or the baseline lists it.
    #[serde(default)]
    pub known: bool,
    /// Whether this finding makes the report's outcome [`Findings`](crate::Outcome::Findings).
    #[serde(default)]
    pub fails: bool,
    /// Whether `--ignore`, or a builder's `ignore`, matches this finding.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ignored: bool,
    /// The name of the [known defect](crate::Subject::known_defect) that matches this finding, if any does.
    pub defect: Option<String>,
    /// The reason that is given for a known finding.
    pub reason: Option<String>,
    /// The text that tells this finding from others of the same rule.
    #[serde(default)]
    pub cause: String,
    /// A description of the finding in one line.
    #[serde(default)]
    pub summary: String,
    /// The number of cases that showed this finding.
    #[serde(default)]
    pub count: u64,
    /// Every place in your input where the finding occurs, or the name of the generated case.
    #[serde(default)]
    pub locations: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) sites: Vec<Site>,
    /// The line of the program at which its fault strikes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) source: Option<SourceLine>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) grown: Option<Growth>,
    #[serde(default)]
    pub(crate) remarks: Vec<Remark>,
    #[serde(default)]
    pub(crate) case: serde_json::Value,
    #[serde(default)]
    pub(crate) pictures: Vec<Picture>,
    #[serde(default)]
    pub(crate) notes: Vec<String>,
    /// The file from which the case replays, once it has been [saved](crate::Report::save_cases).
    #[serde(serialize_with = "lossy_path")]
    pub replay: Option<PathBuf>,
    pub(crate) replay_command: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) precedence: Option<Precedence>,
    /// Whether the baseline of this command excuses it.
    #[serde(skip)]
    pub(crate) is_in_baseline: bool,
}

/// A result must not be lost over its folder's name. The replay command has the exact bytes.
fn lossy_path<S: Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_ref()
        .map(|path| path.to_string_lossy())
        .serialize(serializer)
}

impl Finding {
    /// What makes two findings of one subject alike. A known defect is its own cause.
    pub(crate) fn key(&self) -> (&str, Option<&str>, &str) {
        match &self.defect {
            Some(defect) => (&self.rule, Some(defect), ""),
            None => (&self.rule, None, &self.cause),
        }
    }
}

/// A line of a user's source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceLine {
    /// From the current folder, if it is inside that.
    pub file: String,
    pub line: u32,
}

impl SourceLine {
    pub fn new(file: impl AsRef<Path>, line: u32) -> Self {
        let here = std::env::current_dir().unwrap_or_default();
        let file = file.as_ref().strip_prefix(here).unwrap_or(file.as_ref());
        let file = PathBuf::from_iter(file.components().filter(|part| *part != Component::CurDir));
        Self {
            file: file.to_string_lossy().into_owned(),
            line,
        }
    }
}

impl fmt::Display for SourceLine {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.file, self.line)
    }
}

/// Where a real program goes wrong, in terms that outlast a rebuild.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Site {
    /// It holds no address, no count and no name that the program has made up.
    pub key: String,
    /// The paths of what the calls were made on. A name that varies between runs is `*`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<String>,
    /// Where it occurs in this build. Only their number is compared with a baseline.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub occurrences: BTreeSet<String>,
    /// Of a leak: its bytes, or the number of its handles.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    /// The functions that make its calls, where the suite knows them.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub code: String,
    /// The libraries, the functions and the source files of its backtraces, which `--ignore` can name.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub callers: BTreeSet<String>,
}

impl Site {
    /// What `--ignore` knows it by.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.objects.iter().chain(&self.callers).map(String::as_str)
    }

    /// Adds what was seen of the same site.
    pub fn absorb(&mut self, other: Self) {
        self.occurrences.extend(other.occurrences);
        self.size = self.size.max(other.size);
    }
}

/// What a path's names are known by: each whole name, and each beginning of one that ends with a separator.
pub fn names_in(path: &str) -> impl Iterator<Item = &str> {
    path.split('/')
        .flat_map(|name| beginnings(name).chain([name]))
        .filter(|name| !name.is_empty())
}

/// The shortest first.
fn beginnings(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices(['-', '_', '.', ':', '@'])
        .map(|(index, _)| &name[..=index])
}

/// A path with `*` for what varies: of `job-1234`, only `job-` may be among the names that last.
pub fn masked(path: &str, lasting: &BTreeSet<String>) -> String {
    let mask = |name: &str| {
        if name.is_empty() || lasting.contains(name) {
            return name.to_owned();
        }
        let kept = beginnings(name).take_while(|beginning| lasting.contains(*beginning));
        format!("{}*", kept.last().unwrap_or_default())
    };
    path.split('/').map(mask).collect::<Vec<_>>().join("/")
}

/// How a finding is worse than its baseline says.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "in", rename_all = "lowercase")]
pub enum Growth {
    Share {
        before: u64,
        before_of: u64,
        now: u64,
        now_of: u64,
    },
    Size {
        before: u64,
        now: u64,
    },
    Occurrences {
        before: u64,
        now: u64,
    },
}

impl fmt::Display for Growth {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let share = |part, whole| {
            format!(
                "{} of {} cases ({})",
                HumanCount(part),
                HumanCount(whole),
                percent(part, whole)
            )
        };
        match *self {
            Self::Share {
                before,
                before_of,
                now,
                now_of,
            } => write!(
                out,
                "it has grown from {} in the baseline to {}",
                share(before, before_of),
                share(now, now_of)
            ),
            Self::Size { before, now } => write!(
                out,
                "it has grown from {} bytes or handles in the baseline to {}",
                HumanCount(before),
                HumanCount(now)
            ),
            Self::Occurrences { before, now } => {
                write!(
                    out,
                    "it has grown from {} in the baseline to {now}",
                    counted(before, "place")
                )
            }
        }
    }
}

/// A fact about some cases.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Remark {
    pub text: String,
    pub count: u64,
    pub locations: Vec<String>,
}

impl Remark {
    /// A fact about these places, if there are any.
    pub fn about(text: &str, locations: Vec<String>) -> Option<Self> {
        if locations.is_empty() {
            return None;
        }
        Some(Self {
            text: text.into(),
            count: locations.len() as u64,
            locations,
        })
    }
}
