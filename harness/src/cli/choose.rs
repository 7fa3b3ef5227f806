//! From the names on a command line to suites and subjects.

use std::collections::HashSet;

use crate::error::{Error, Result};
use crate::registry::{ALL, AnySubject, AnySuite};
use crate::setup::{Equipment, name_in};

fn names(suites: &[&dyn AnySuite]) -> String {
    suites
        .iter()
        .map(|suite| suite.name())
        .collect::<Vec<_>>()
        .join(", ")
}

pub fn suite(name: &str) -> Result<&'static dyn AnySuite> {
    ALL.iter()
        .copied()
        .find(|suite| suite.name().eq_ignore_ascii_case(name.trim()))
        .ok_or_else(|| {
            Error::new(format!(
                "unknown suite `{name}`; the suites are {}",
                names(ALL)
            ))
        })
}

/// The subjects of these suites that the specs select, each once. Empty lists mean all.
pub fn subjects(suite_names: &[String], specs: &[String]) -> Result<Vec<Box<dyn AnySubject>>> {
    let suites = if suite_names.is_empty() {
        ALL.to_vec()
    } else {
        suite_names
            .iter()
            .map(|name| suite(name))
            .collect::<Result<_>>()?
    };
    if let Some(unknown) = specs
        .iter()
        .find(|spec| !suites.iter().any(|suite| suite.knows(spec)))
    {
        if let Some(owner) = ALL.iter().find(|suite| suite.knows(unknown)) {
            return Err(Error::new(format!(
                "subject `{unknown}` belongs to suite {}, not to {}",
                owner.name(),
                names(&suites)
            )));
        }
        let offers: Vec<String> = suites
            .iter()
            .map(|suite| {
                format!(
                    "suite {} has {}",
                    suite.name(),
                    suite.subject_names().join(", ")
                )
            })
            .collect();
        return Err(Error::new(format!(
            "unknown subject `{unknown}`; {}; or use exec:COMMAND",
            offers.join("; ")
        )));
    }
    if suite_names.is_empty()
        && suites.len() > 1
        && specs.iter().any(|spec| spec.starts_with("exec:"))
    {
        return Err(Error::new(format!(
            "an exec: subject needs its suite named, as in `check {} --subject exec:…`; the suites are {}",
            suites[0].name(),
            names(&suites)
        )));
    }
    let claimants_of = |spec: &String| {
        let claiming = suites.iter().filter(|suite| suite.claims(spec));
        Vec::from_iter(claiming.map(|suite| suite.name()))
    };
    let claimants = Vec::from_iter(specs.iter().map(claimants_of));
    let (mut chosen, mut seen) = (Vec::new(), HashSet::new());
    for suite in &suites {
        let mut own = if specs.is_empty() {
            suite.defaults()
        } else {
            Vec::new()
        };
        for (spec, claimants) in specs.iter().zip(&claimants) {
            if claimants.contains(&suite.name()) || claimants.is_empty() && suite.knows(spec) {
                own.extend(suite.select(spec)?);
            }
        }
        if own.is_empty() && !suite_names.is_empty() {
            return Err(Error::new(format!(
                "none of the subjects belongs to suite {}, which has {}",
                suite.name(),
                suite.subject_names().join(", ")
            )));
        }
        chosen.extend(
            own.into_iter()
                .filter(|subject| seen.insert((suite.name(), subject.spec()))),
        );
    }
    Ok(chosen)
}

/// The releases of the named subjects that Debian may have dropped. An empty list means all.
pub fn perishable(specs: &[String]) -> Vec<Box<dyn AnySubject>> {
    let mut subjects = Vec::from_iter(ALL.iter().flat_map(|suite| suite.on_request()));
    subjects.retain(|subject| {
        let is_named = specs
            .iter()
            .any(|spec| spec.eq_ignore_ascii_case(&subject.name()));
        subject.may_be_gone() && (specs.is_empty() || is_named)
    });
    subjects
}

/// The equipment that the specs select, and the specs that are left. An empty list means all.
pub fn equipment(specs: &[String]) -> Result<(Vec<Equipment>, Vec<String>)> {
    let mut all = Vec::from_iter(ALL.iter().flat_map(|suite| suite.equipment()));
    let (own, left): (Vec<_>, Vec<_>) = specs.iter().cloned().partition(|spec| {
        all.iter()
            .any(|piece| name_in(&piece.spec).eq_ignore_ascii_case(name_in(spec)))
    });
    let selects = |spec: &str, piece: &Equipment| {
        spec.eq_ignore_ascii_case(&piece.spec) || spec.eq_ignore_ascii_case(name_in(&piece.spec))
    };
    if let Some(unknown) = own
        .iter()
        .find(|spec| !all.iter().any(|piece| selects(spec, piece)))
    {
        let known = Vec::from_iter(all.iter().map(|piece| piece.spec.as_str()));
        return Err(Error::new(format!(
            "unknown version in `{unknown}`; there are {}",
            known.join(", ")
        )));
    }
    all.retain(|piece| specs.is_empty() || own.iter().any(|spec| selects(spec, piece)));
    Ok((all, left))
}
