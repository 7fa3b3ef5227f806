//! Compares the sites of a real program with those of an earlier run.
//!
//! A name that only one of the two runs has is one that the program makes up, so it counts as `*` on both sides.

use std::collections::{BTreeSet, HashMap};

use super::baseline::Listing;
use super::growth;
use crate::report::{Growth, Run, Site, masked};

/// A rule, a site's key, its objects and its code.
type Key = (String, String, Vec<String>, String);

fn key(rule: &str, site: &Site) -> Key {
    (
        rule.into(),
        site.key.clone(),
        site.objects.clone(),
        site.code.clone(),
    )
}

fn key_among(names: &BTreeSet<String>, (rule, site, objects, code): &Key) -> Key {
    let objects = objects.iter().map(|path| masked(path, names));
    (rule.clone(), site.clone(), objects.collect(), code.clone())
}

/// The sites of one run, each once.
fn distinct<'s>(sites: impl Iterator<Item = (&'s str, &'s Site)>) -> HashMap<Key, Site> {
    let mut all: HashMap<Key, Site> = HashMap::new();
    for (rule, site) in sites {
        all.entry(key(rule, site)).or_default().absorb(site.clone());
    }
    all
}

fn without_code((rule, site, objects, _): &Key) -> Key {
    (rule.clone(), site.clone(), objects.clone(), String::new())
}

/// The sites as a release would have had them that did not tell one function's from another's.
fn merged_across_code(sites: &HashMap<Key, Site>) -> HashMap<Key, Site> {
    let mut all: HashMap<Key, Site> = HashMap::new();
    for (key, site) in sites {
        let merged = all.entry(without_code(key)).or_default();
        let total = merged.size.unwrap_or(0) + site.size.unwrap_or(0);
        merged.absorb(site.clone());
        merged.size = merged.size.and(Some(total));
    }
    all
}

/// Each site of a finished run, with its rule.
pub(super) fn of_run(run: &Run) -> impl Iterator<Item = (&str, &Site)> {
    run.findings.iter().flat_map(|finding| {
        finding
            .sites
            .iter()
            .map(|site| (finding.rule.as_str(), site))
    })
}

pub(super) struct ListedSites {
    names: BTreeSet<String>,
    sites: HashMap<Key, Site>,
}

impl ListedSites {
    pub fn of(run: &Run) -> Option<Self> {
        let sites = distinct(of_run(run));
        if sites.is_empty() {
            None
        } else {
            Some(Self {
                names: run.names.clone(),
                sites,
            })
        }
    }
}

#[derive(Default)]
struct Extent {
    occurrences: u64,
    size: Option<u64>,
}

fn extents(sites: &HashMap<Key, Site>, other_names: &BTreeSet<String>) -> HashMap<Key, Extent> {
    let mut extents: HashMap<Key, Extent> = HashMap::new();
    for (key, site) in sites {
        let extent = extents.entry(key_among(other_names, key)).or_default();
        extent.occurrences += site.occurrences.len() as u64;
        extent.size = extent.size.max(site.size);
    }
    extents
}

fn listing(before: &Extent, now: &Extent) -> Listing {
    if let Some(growth) = growth::in_size(before.size, now.size) {
        return Listing::Grown(growth);
    }
    if now.occurrences > before.occurrences {
        return Listing::Grown(Growth::Occurrences {
            before: before.occurrences,
            now: now.occurrences,
        });
    }
    Listing::Listed
}

#[derive(Default)]
pub(super) struct SiteListings(HashMap<Key, Listing>);

impl SiteListings {
    pub fn get(&self, rule: &str, site: &Site) -> Listing {
        self.0
            .get(&key(rule, site))
            .copied()
            .unwrap_or(Listing::Absent)
    }
}

pub(super) fn compare<'s>(
    earlier_runs: &[ListedSites],
    names: &BTreeSet<String>,
    sites: impl Iterator<Item = (&'s str, &'s Site)>,
) -> SiteListings {
    let mut listings = SiteListings::default();
    if earlier_runs.is_empty() {
        return listings;
    }
    let sites = distinct(sites);
    for earlier in earlier_runs.iter().filter(|_| !sites.is_empty()) {
        let before = extents(&earlier.sites, names);
        let has_code = earlier.sites.keys().any(|(.., code)| !code.is_empty());
        let now = if has_code {
            extents(&sites, &earlier.names)
        } else {
            extents(&merged_across_code(&sites), &earlier.names)
        };
        for key in sites.keys() {
            let mut shared = key_among(&earlier.names, key);
            if !has_code {
                shared = without_code(&shared);
            }
            if let Some(before) = before.get(&shared) {
                let best = listings.0.entry(key.clone()).or_insert(Listing::Absent);
                *best = best.or(listing(before, &now[&shared]));
            }
        }
    }
    listings
}
