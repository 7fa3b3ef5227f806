//! From what a driver has seen to a verdict. Nothing else identifies findings, excuses them or decides an outcome.
//!
//! A driver adds counts and sightings to a [`Tally`]. The [`Collector`] has each group of sightings replayed, and
//! makes a run of them. The [`Policy`] makes a report of the runs.

mod absences;
mod baseline;
mod collector;
mod growth;
mod ignore;
mod minimum;
mod policy;
mod sites;
mod tally;

pub use baseline::Baseline;
pub use collector::{Collector, DeclaredDefect, Explanation, Suspect};
pub use ignore::Ignore;
pub use minimum::Minimum;
pub use policy::{Policy, Tolerance};
pub use tally::{Counts, Handling, Identity, Place, Sighting, Tally};
