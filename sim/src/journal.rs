//! What has happened in a run of a real program, in words.

use std::fmt;
use std::io::Write;
use std::time::Duration;

/// One operation, or one fault.
#[derive(Clone, Debug)]
pub struct Entry<State = (), Event = ()> {
    /// What has happened, for code. The words below are for people.
    pub event: Event,
    /// Since the start.
    pub time: Duration,
    /// Who made the call. A fault has nobody.
    pub actor: Option<String>,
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

/// What becomes of the entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Keeping {
    /// Nothing.
    #[default]
    None,
    /// They go to standard error.
    Printed,
    /// They are kept.
    Words,
    /// They are kept, with each pid named by the order of appearance, so that two runs read the same.
    Timeline,
    /// The same, with their states.
    States,
}

/// The most entries that are kept.
const ENTRIES_MAX: usize = 200_000;

const COMPLAINTS_MAX: usize = 100;

fn print(text: &impl fmt::Display) {
    let line = format!("understudy: {}\n", printable(&text.to_string()));
    _ = std::io::stderr().write_all(line.as_bytes());
}

/// Escapes what would command a terminal or turn text round, since the words may be the program's.
fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        let sets_direction = matches!(
            character,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        );
        if sets_direction || (character.is_control() && character != '\n') {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

impl Keeping {
    pub(crate) fn add<State, Event>(
        self,
        entries: &mut Vec<Entry<State, Event>>,
        entry: Entry<State, Event>,
    ) {
        match self {
            Self::None => {}
            Self::Printed => print(&entry),
            _ if entries.len() < ENTRIES_MAX => entries.push(entry),
            _ => {}
        }
    }
}

/// Adds to what the user is told, unless it is there already.
pub(crate) fn complain(complaints: &mut Vec<String>, is_printed: bool, what: String) {
    if !complaints.contains(&what) && complaints.len() < COMPLAINTS_MAX {
        if is_printed {
            print(&what);
        }
        complaints.push(what);
    }
}
