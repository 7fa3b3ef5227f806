//! What a program has done wrong, and where.

use std::collections::BTreeSet;

use super::host::Origin;
use super::objects::History;
use crate::Rule;

/// A point in a program that a mistake or a fault has to do with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// What happens there.
    pub title: String,
    /// Its backtrace.
    pub origin: Origin,
}

impl Place {
    /// `title` says what happens there.
    pub fn new(title: impl Into<String>, origin: Origin) -> Self {
        Self {
            title: title.into(),
            origin,
        }
    }

    /// `verbs` say what has begun and ended the thing with this name.
    pub(super) fn of_history(name: &str, history: History, verbs: [&str; 2]) -> Vec<Self> {
        let [made, released] = verbs;
        let mut places = vec![Self::new(format!("{name} was {made}"), history.made)];
        if let Some(origin) = history.released {
            places.push(Self::new(format!("{name} was {released}"), origin));
        }
        places
    }

    pub(super) fn of_buffer(name: &str, history: History) -> Vec<Self> {
        Self::of_history(name, history, ["allocated", "freed"])
    }
}

/// A way in which a program has broken a rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Misuse {
    /// The rule.
    pub rule: &'static Rule,
    /// Tells it from other mistakes under that rule.
    pub cause: String,
    /// What was done.
    pub text: String,
    /// The first is the one to blame: the call, or for a leak the allocation.
    pub places: Vec<Place>,
    /// Of a leak: its bytes, or the number of its handles.
    pub size: Option<u64>,
    /// Of a leak of memory: the sizes of its buffers. Another size is most often another call.
    pub buffer_sizes: BTreeSet<u64>,
}

impl Misuse {
    pub(super) fn new(
        rule: &'static Rule,
        cause: String,
        text: String,
        places: Vec<Place>,
    ) -> Self {
        Self {
            rule,
            cause,
            text,
            places,
            size: None,
            buffer_sizes: BTreeSet::new(),
        }
    }
}
