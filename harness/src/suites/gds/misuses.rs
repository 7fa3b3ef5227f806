//! The rules that a program breaks, as a single run and a search tell of them.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;

use understudy_sim::gds::{Filter, Incident, Reporter};

use crate::engine::program::{Blame, Mistake, Trace};
use crate::verdict::Ignore;

/// A call to cuFile or CUDA, or a missing one, by which a program has broken a rule.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Misuse {
    /// The name of the broken rule, such as `leak`.
    pub rule: String,
    /// What the program does wrong, worded to follow "the program".
    pub summary: String,
    /// The backtraces of the misuse, and of where the misused object was created and released, as `gds run` prints
    /// them.
    pub backtrace: String,
}

fn traces(incident: &Incident) -> Vec<Trace> {
    let places = incident.misuse.places.iter().zip(&incident.stacks);
    places
        .map(|(place, stack)| Trace {
            title: place.title.clone(),
            stack: stack.clone(),
        })
        .collect()
}

fn blame(incident: &Incident) -> Blame {
    incident
        .stacks
        .first()
        .map(|stack| Blame::of(stack))
        .unwrap_or_default()
}

fn backtraces(incident: &Incident) -> String {
    let all = Vec::from_iter(traces(incident).iter().map(Trace::backtrace));
    let shown = all.iter().filter(|backtrace| !backtrace.is_empty());
    Vec::from_iter(shown.map(ToString::to_string)).join("\n")
}

pub fn mistake(incident: &Incident) -> Mistake {
    Mistake {
        rule: incident.misuse.rule,
        cause: incident.misuse.cause.clone(),
        text: incident.misuse.text.clone(),
        at_exit: incident.at_exit,
        size: incident.misuse.size,
        instances: incident.instances.clone(),
        traces: traces(incident),
    }
}

/// The first of each cause.
pub fn by_cause(incidents: &[Incident]) -> Vec<Misuse> {
    let mut seen = HashSet::new();
    let mut misuses = Vec::new();
    for incident in incidents {
        if seen.insert((
            incident.misuse.rule.name,
            &incident.misuse.cause,
            incident.at_exit,
        )) {
            misuses.push(Misuse {
                rule: incident.misuse.rule.name.into(),
                summary: incident.misuse.text.clone(),
                backtrace: backtraces(incident),
            });
        }
    }
    misuses
}

pub fn filter(ignored: Vec<Ignore>) -> Filter {
    Rc::new(move |incident| {
        let rule = incident.misuse.rule.name;
        ignored
            .iter()
            .filter(|ignore| ignore.rule == rule)
            .any(|ignore| {
                let blame = blame(incident);
                let mut names = blame.names();
                names.push(&incident.misuse.cause);
                ignore.matches(rule, &names)
            })
    })
}

/// It tells of each cause once for each line, and not of what a process leaves behind when it fails.
pub fn reporter() -> Reporter {
    let told = RefCell::new(HashSet::new());
    Rc::new(move |incident| {
        if incident.is_left_by_failure() {
            return None;
        }
        let misuse = &incident.misuse;
        if !told
            .borrow_mut()
            .insert((misuse.rule.name, misuse.cause.clone(), blame(incident).line))
        {
            return None;
        }
        let text = format!(
            "error[{}]: the program {}\n{}",
            misuse.rule.name,
            misuse.text,
            backtraces(incident)
        );
        Some(text.trim_end().into())
    })
}
