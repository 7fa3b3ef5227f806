//! Realistic bugs, planted to measure the harness.
//!
//! Each suite has one correct implementation in which a name switches a bug on, and real subjects have edits to their source.

mod bitfield;
mod cgroup;
mod frames;
mod gds;
mod patch;
mod real;

use understudy::Subject;
use understudy::internal::{Search, until_found};
use understudy::suite::Searchable;

/// The name that switches no bug on.
pub const NONE: &str = "none";

type Hunt = dyn Fn(Search) -> Option<(u64, f64)>;

pub struct Bug {
    pub suite: &'static str,
    pub name: &'static str,
    /// The cases and the seconds that it takes to find it.
    pub hunt: Box<Hunt>,
}

fn planted<S: Searchable>(
    names: &[&'static str],
    subject: fn(&'static str) -> Subject<S>,
) -> Vec<Bug> {
    let bug = |name| Bug {
        suite: S::NAME,
        name,
        hunt: Box::new(move |how| until_found(subject(name), how).unwrap()),
    };
    names.iter().copied().map(bug).collect()
}

/// With one [`NONE`] for each implementation that is written here.
pub fn all() -> Vec<Bug> {
    [
        bitfield::bugs(),
        cgroup::bugs(),
        frames::bugs(),
        gds::bugs(),
        patch::bugs(),
        real::bugs(),
    ]
    .into_iter()
    .flatten()
    .collect()
}
