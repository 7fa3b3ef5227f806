//! What has happened in a run of a real program.

use std::fmt;
use std::time::Duration;

use super::FaultSite;
use crate::Fault;

/// One operation, or one fault.
#[derive(Clone, Debug)]
pub struct Entry<State = (), Event = ()> {
    /// What has happened, for code. The words below are for people.
    pub event: Event,
    /// Since the start.
    pub time: Duration,
    /// Who made the call. A fault has nobody.
    pub actor: Option<String>,
    /// The task that a preemption holds back.
    pub concerns: Option<String>,
    /// The call, or what the fault does.
    pub what: String,
    /// What the call gave, with the rule behind a refusal.
    pub result: String,
    /// The errno of a call that failed.
    pub errno: Option<i32>,
    /// The state after it.
    pub after: Option<State>,
}

impl<State, Event> fmt::Display for Entry<State, Event> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.actor {
            Some(actor) => write!(formatter, "[{actor}] {} -> {}", self.what, self.result),
            None => write!(formatter, "[meanwhile] {}", self.what),
        }
    }
}

impl<State, Event> Entry<State, Event> {
    /// For a task that a preemption concerns.
    pub fn of_hold(
        event: Event,
        time: Duration,
        task: String,
        hold: Hold,
        site: &FaultSite,
    ) -> Self {
        let mut what = match hold {
            Hold::Begins => format!("{}: held back at {}", Fault::Preempt, site.call),
            Hold::Ends => format!("goes on at {}", site.call),
            Hold::Outlasts => format!("{}, and times out", site.call),
        };
        if !site.object.is_empty() {
            what += &format!(" on {}", site.object);
        }
        Self {
            event,
            time,
            actor: None,
            concerns: Some(task),
            what,
            result: String::new(),
            errno: None,
            after: None,
        }
    }
}

/// The moments of a preemption.
#[derive(Clone, Copy)]
pub enum Hold {
    /// The task is held back.
    Begins,
    /// It goes on, with something that gets no entry of its own.
    Ends,
    /// Meanwhile this other task's wait times out.
    Outlasts,
}

/// What becomes of the entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Keeping {
    /// Nothing.
    #[default]
    None,
    /// They are kept until the simulator has printed them.
    Printed,
    /// They are kept.
    Words,
    /// Those of the main program are kept, with each task named by the order of appearance.
    Timeline,
    /// As a timeline, and each has its state.
    States,
}

/// The most entries that are kept.
const ENTRIES_MAX: usize = 200_000;

impl Keeping {
    /// Keeps an entry, if that is wanted and there is room.
    pub fn add<State, Event>(
        self,
        entries: &mut Vec<Entry<State, Event>>,
        entry: Entry<State, Event>,
    ) {
        if self != Self::None && entries.len() < ENTRIES_MAX {
            entries.push(entry);
        }
    }
}
