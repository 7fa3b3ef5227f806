//! Which findings an earlier result lists, whatever its seed or version.
//!
//! A generated case is matched by its defect or cause, a real program by its sites, and any other input by its
//! locations. Results of release 0.1.0 have no sites, so there a real program is matched by its locations too.

use std::collections::HashMap;
use std::path::Path;

use super::growth::{self, Prevalence};
use super::sites::{self, ListedSites, SiteListings};
use crate::error::Result;
use crate::report::{Finding, Growth, Run, Site, StoredReport, cause_in_release_0_1};

/// What a baseline says of a finding, or of one of its places.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Listing {
    Listed,
    Grown(Growth),
    Absent,
}

impl Listing {
    /// A whole is listed only if each of its parts is.
    fn of_all(parts: impl IntoIterator<Item = Self>) -> Self {
        parts
            .into_iter()
            .find(|part| *part != Self::Listed)
            .unwrap_or(Self::Listed)
    }

    /// One mention that excuses it is enough.
    pub(super) fn or(self, other: Self) -> Self {
        if self == Self::Absent || other == Self::Listed {
            other
        } else {
            self
        }
    }
}

pub struct Baseline {
    pub(super) runs: Vec<Run>,
    pub(super) index: Index,
}

impl Baseline {
    pub fn read(path: &Path) -> Result<Self> {
        let runs = StoredReport::read(path)?.runs;
        let causes = if runs.iter().any(|run| run.judged.is_none()) {
            Causes::OfRelease0_1
        } else {
            Causes::Current
        };
        Ok(Self {
            index: Index::of(&runs, causes),
            runs,
        })
    }
}

/// The suite, the subject and its script.
pub(super) type SubjectKey = (String, String, Option<String>);

pub(super) fn subject_key(run: &Run) -> SubjectKey {
    (run.suite.clone(), run.subject.clone(), run.script.clone())
}

/// How finely causes are told apart.
#[derive(Clone, Copy, Default)]
pub(super) enum Causes {
    #[default]
    Current,
    OfRelease0_1,
}

impl Causes {
    /// A known defect is its own cause.
    pub fn key(self, defect: Option<&str>, cause: &str) -> String {
        match (defect, self) {
            (Some(name), _) => format!("defect {name}"),
            (None, Self::Current) => format!("cause {cause}"),
            (None, Self::OfRelease0_1) => format!("cause {}", cause_in_release_0_1(cause)),
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
struct PlaceKey {
    rule: String,
    location: String,
    /// It must match too where a location says little: a generated case's name, or a program's faults.
    cause: Option<String>,
}

#[derive(Default)]
struct Mention {
    /// Whether some finding has nothing but this location to be known by.
    lacks_sites: bool,
    size: Option<u64>,
}

/// The findings of one subject.
#[derive(Default)]
struct Listed {
    /// By rule and cause: each search that can be compared with another.
    causes: HashMap<(String, String), Vec<Prevalence>>,
    places: HashMap<PlaceKey, Mention>,
    sites: Vec<ListedSites>,
}

impl Listed {
    fn add(&mut self, run: &Run, causes: Causes) {
        for finding in &run.findings {
            let cause = causes.key(finding.defect.as_deref(), &finding.cause);
            let searches = self
                .causes
                .entry((finding.rule.clone(), cause.clone()))
                .or_default();
            searches.extend(Prevalence::of(run).map(|search| search.with_count(finding.count)));
            let needs_cause = run.seed.is_some() || run.is_of_command();
            for location in &finding.locations {
                let key = PlaceKey {
                    rule: finding.rule.clone(),
                    location: location.clone(),
                    cause: Some(cause.clone()).filter(|_| needs_cause),
                };
                let mention = self.places.entry(key).or_default();
                if finding.sites.is_empty() {
                    mention.lacks_sites = true;
                    mention.size = mention.size.max(finding.size_in_summary());
                }
            }
        }
        self.sites.extend(ListedSites::of(run));
    }
}

/// The findings of some runs, for looking up.
pub(super) struct Index {
    subjects: HashMap<SubjectKey, Listed>,
    pub causes: Causes,
}

impl Index {
    pub fn of(runs: &[Run], causes: Causes) -> Self {
        let mut subjects: HashMap<SubjectKey, Listed> = HashMap::new();
        for run in runs {
            subjects
                .entry(subject_key(run))
                .or_default()
                .add(run, causes);
        }
        Self { subjects, causes }
    }

    pub fn has_subject_of(&self, run: &Run) -> bool {
        self.subjects.contains_key(&subject_key(run))
    }

    /// `sites` are all those of the run, each with its rule.
    pub fn excuses<'s>(
        &self,
        run: &Run,
        sites: impl Iterator<Item = (&'s str, &'s Site)>,
    ) -> Excuses<'_> {
        let listed = self.subjects.get(&subject_key(run));
        Excuses {
            listed,
            expected: None,
            causes: self.causes,
            is_generated: run.seed.is_some(),
            search: Prevalence::of(run),
            sites: sites::compare(
                listed.map_or(&[], |listed| &listed.sites),
                &run.names,
                sites,
            ),
        }
    }
}

/// The rules that each vector is expected to break, as pairs of a rule and a location.
pub type Expected = std::collections::HashSet<(String, String)>;

/// What a baseline has to say about one run.
#[derive(Default)]
pub(super) struct Excuses<'a> {
    listed: Option<&'a Listed>,
    pub expected: Option<&'a Expected>,
    pub causes: Causes,
    is_generated: bool,
    search: Option<Prevalence>,
    sites: SiteListings,
}

impl Excuses<'_> {
    pub fn of_place(
        &self,
        rule: &str,
        cause: &str,
        location: &str,
        site: Option<&Site>,
    ) -> Listing {
        match site {
            Some(site) => {
                self.sites
                    .get(rule, site)
                    .or(self.of_location(rule, cause, location, Some(site)))
            }
            None => self.of_location(rule, cause, location, None),
        }
    }

    pub fn of_finding(&self, finding: &Finding) -> Listing {
        let cause = self.causes.key(finding.defect.as_deref(), &finding.cause);
        if finding.locations.is_empty() || (self.is_generated && finding.sites.is_empty()) {
            return self.of_cause(finding, cause);
        }
        let of_location = |location: &String| {
            self.of_location(&finding.rule, &cause, location, finding.sites.first())
        };
        let by_location = Listing::of_all(finding.locations.iter().map(of_location));
        if finding.sites.is_empty() {
            return by_location;
        }
        Listing::of_all(
            finding
                .sites
                .iter()
                .map(|site| self.sites.get(&finding.rule, site)),
        )
        .or(by_location)
    }

    fn of_cause(&self, finding: &Finding, cause: String) -> Listing {
        let key = (finding.rule.clone(), cause);
        let Some(earlier) = self.listed.and_then(|listed| listed.causes.get(&key)) else {
            return Listing::Absent;
        };
        let now = self
            .search
            .clone()
            .map(|search| search.with_count(finding.count));
        match now.and_then(|now| growth::in_share(earlier, &now)) {
            Some(growth) => Listing::Grown(growth),
            None => Listing::Listed,
        }
    }

    fn of_location(&self, rule: &str, cause: &str, location: &str, site: Option<&Site>) -> Listing {
        if self
            .expected
            .is_some_and(|expected| expected.contains(&(rule.into(), location.into())))
        {
            return Listing::Listed;
        }
        let Some(listed) = self.listed else {
            return Listing::Absent;
        };
        let mut key = PlaceKey {
            rule: rule.into(),
            location: location.into(),
            cause: None,
        };
        let mut mention = listed.places.get(&key);
        if mention.is_none() {
            key.cause = Some(cause.into());
            mention = listed.places.get(&key);
        }
        match (mention, site) {
            (Some(_), None) => Listing::Listed,
            (Some(mention), Some(site)) if mention.lacks_sites => {
                growth::in_size(mention.size, site.size).map_or(Listing::Listed, Listing::Grown)
            }
            _ => Listing::Absent,
        }
    }
}
