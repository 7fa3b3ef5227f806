//! `setup`.

use std::io::Write;

use super::{CLEAN, choose, complain, print};
use crate::error::Result;
use crate::registry::ALL;
use crate::report::printable;
use crate::setup::name_in;

fn warn(text: &str) {
    let _ = writeln!(std::io::stderr(), "warning: {}", printable(text));
}

fn announce(title: &str) -> Result<()> {
    print(&format!("ready: {}\n", printable(title)))
}

/// Goes on after a failure, so that one missing tool or release does not hold back the other subjects.
pub fn run(specs: &[String], mirror: Option<&str>) -> Result<u8> {
    let (equipment, rest) = choose::equipment(specs)?;
    let mut subjects = Vec::new();
    if specs.is_empty() || !rest.is_empty() {
        subjects = choose::subjects(&[], &rest)?;
    }
    for subject in choose::perishable(specs) {
        if !subjects.iter().any(|other| other.spec() == subject.spec()) {
            subjects.push(subject);
        }
    }
    let is_version_named = |spec: &str| {
        let start = format!("{}@", name_in(spec));
        specs
            .iter()
            .any(|named| named.to_lowercase().starts_with(&start))
    };

    let mut failures = Vec::new();
    for subject in subjects {
        let spec = subject.spec();
        match subject.set_up(mirror).map_err(|error| error.about(&spec)) {
            Ok(_) if spec == "reference" && specs.is_empty() => {}
            Ok(title) => announce(&title)?,
            Err(error) if subject.may_be_gone() && !is_version_named(&spec) => {
                warn(&format!("skipped {error}"));
            }
            Err(error) => failures.push(complain(&error)),
        }
    }
    for piece in equipment {
        let result = (piece.set_up)(mirror).map_err(|error| error.about(&piece.spec));
        let is_named = specs
            .iter()
            .any(|spec| spec.eq_ignore_ascii_case(&piece.spec));
        let is_optional = piece.is_optional || piece.suite.has_left_the_mirror();
        match result {
            Ok(title) => announce(&title)?,
            Err(error) if error.is_not_ready() && is_optional && !is_named => {
                warn(&format!("skipped {error}"));
            }
            Err(error) => failures.push(complain(&error)),
        }
    }
    Ok(failures.into_iter().min().unwrap_or(CLEAN))
}

/// Names the subjects that a search would have had, if their Debian release were still on the mirror.
pub fn warn_of_lost(suite_names: &[String], specs: &[String]) {
    let selects = |names: &[String], name: &str| {
        names.is_empty() || names.iter().any(|one| one.eq_ignore_ascii_case(name))
    };
    for suite in ALL
        .iter()
        .filter(|suite| selects(suite_names, suite.name()))
    {
        for subject in suite.on_request() {
            if subject.is_lost() && selects(specs, &subject.name()) {
                warn(&format!("skipped {}: {}", subject.spec(), subject.remedy()));
            }
        }
    }
}
