//! `frames scan`.

mod against_runs;
mod assembly;
mod compilers;
mod inputs;
mod instructions;
mod tables;

use std::collections::BTreeSet;

use serde_json::Value;

use crate::sandbox::{Sandbox, items, locations, text};

const WRONG: [&str; 3] = [
    "wrong-return-address",
    "wrong-stack-pointer",
    "wrong-saved-register",
];

impl Sandbox {
    /// Returns the whole result, whether or not it has findings.
    #[track_caller]
    fn scan(&self, arguments: &[&str]) -> Value {
        let finished = self.run(&[&["frames", "scan", "--format", "json"], arguments].concat());
        assert!(
            finished.status <= 1,
            "{:.3000}{}",
            finished.stdout,
            finished.stderr
        );
        serde_json::from_str(&finished.stdout).unwrap()
    }
}

/// The places at which a run's rules give a wrong value.
fn wrong_places(run: &Value) -> BTreeSet<&str> {
    WRONG.iter().flat_map(|rule| locations(run, rule)).collect()
}

fn decided_share(run: &Value) -> f64 {
    let share = &run["measures"][0]["shares"][0];
    share["part"].as_f64().unwrap() / share["whole"].as_f64().unwrap()
}

fn function_of(location: &str) -> &str {
    location.split('+').next().unwrap()
}

/// The functions in which a scan has left something undecided.
fn undecided(result: &Value) -> BTreeSet<&str> {
    let remarks = result["information"].as_array().into_iter().flatten();
    let places = remarks.flat_map(|remark| items(&remark["locations"]));
    places.map(|place| function_of(text(place))).collect()
}
