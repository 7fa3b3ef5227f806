//! What a simulator tells the user while a program runs.

use std::fmt;
use std::io::Write;

use understudy_model::machine::journal::{Entry, Keeping};

const COMPLAINTS_MAX: usize = 100;

pub fn print(text: &impl fmt::Display) {
    let line = format!("understudy: {}\n", printable(&text.to_string()));
    // The program has the same stream, and hears of a broken one itself.
    let _ = std::io::stderr().write_all(line.as_bytes());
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

/// Prints a journal's new entries, if that is what becomes of them.
pub fn print_entries<State, Event>(keeping: Keeping, entries: &mut Vec<Entry<State, Event>>) {
    if keeping == Keeping::Printed {
        for entry in entries.drain(..) {
            print(&entry);
        }
    }
}

/// Each is told once.
#[derive(Clone)]
pub struct Complaints {
    pub all: Vec<String>,
    /// Whether they go to standard error as they arise.
    pub are_printed: bool,
}

impl Complaints {
    pub fn new(are_printed: bool) -> Self {
        Self {
            all: Vec::new(),
            are_printed,
        }
    }

    pub fn add(&mut self, what: String) {
        if self.all.contains(&what) || self.all.len() >= COMPLAINTS_MAX {
            return;
        }
        if self.are_printed {
            print(&what);
        }
        self.all.push(what);
    }
}
