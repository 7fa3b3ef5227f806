use std::collections::{HashMap, HashSet};
use std::path::Path;

use crate::error::Result;
use crate::report::{Finding, Report};

/// Findings of an earlier result that count as known, whatever their seed or version.
#[derive(Clone, Default)]
pub struct Baseline {
    /// By suite, subject and rule.
    entries: HashMap<[String; 3], Entry>,
}

#[derive(Clone, Default)]
struct Entry {
    locations: HashSet<String>,
    /// Of the findings that have no defect's name.
    causes: HashSet<String>,
}

impl Baseline {
    pub const REASON: &str = "it is expected, or listed in the baseline";

    pub fn read(path: &Path) -> Result<Self> {
        Report::read(path).map(|report| Self::of(&report))
    }

    pub fn of(report: &Report) -> Self {
        let mut baseline = Self::default();
        for run in &report.runs {
            for finding in &run.findings {
                let entry = baseline.entry(&run.suite, &run.subject, &finding.rule);
                entry.locations.extend(finding.locations.iter().cloned());
                entry
                    .causes
                    .extend(finding.defect.is_none().then(|| finding.cause.clone()));
            }
        }
        baseline
    }

    fn entry(&mut self, suite: &str, subject: &str, rule: &str) -> &mut Entry {
        self.entries
            .entry([suite, subject, rule].map(String::from))
            .or_default()
    }

    fn get(&self, suite: &str, subject: &str, rule: &str) -> Option<&Entry> {
        self.entries.get(&[suite, subject, rule].map(String::from))
    }

    pub fn add(&mut self, suite: &str, subject: &str, rule: &str, location: &str) {
        self.entry(suite, subject, rule)
            .locations
            .insert(location.to_owned());
    }

    /// For a user's own input: whether this place broke this rule before.
    pub fn lists(&self, suite: &str, subject: &str, rule: &str, location: &str) -> bool {
        self.get(suite, subject, rule)
            .is_some_and(|entry| entry.locations.contains(location))
    }

    /// For generated cases, whose names mean nothing: whether this bug was found before.
    pub fn has(&self, suite: &str, subject: &str, finding: &Finding) -> bool {
        self.get(suite, subject, &finding.rule)
            .is_some_and(|entry| entry.causes.contains(&finding.cause))
    }
}
