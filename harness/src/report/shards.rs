//! The parts into which a search is split among machines.

use std::collections::BTreeSet;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Gap, Run};
use crate::error::{Error, Result};

const SHARDS_MAX: u32 = 100_000;
const MISSING_SHOWN: usize = 40;

/// One of the equal parts of a search.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    /// From 1.
    pub index: u32,
    pub of: u32,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 1, of: 1 };

    /// Shards take turns.
    pub fn takes(self, place: usize) -> bool {
        place % self.of as usize == self.index as usize - 1
    }
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers = text
            .split_once('/')
            .and_then(|(index, of)| index.trim().parse().ok().zip(of.trim().parse().ok()));
        let shard = numbers
            .map(|(index, of)| Self { index, of })
            .filter(|own| (1..=own.of).contains(&own.index) && own.of <= SHARDS_MAX);
        shard.ok_or_else(|| {
            Error::new(format!(
                "a shard is I/N, like 2/8: I counts from 1 to N, and N is at most {SHARDS_MAX}"
            ))
        })
    }
}

/// The shards that a run is made of.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shards {
    pub of: u32,
    pub ran: BTreeSet<u32>,
    /// What the whole search was asked for. Shards of different searches do not add up.
    pub search: String,
    /// A digest of the schedules that `explore` has shared out, if it came so far. A changed program has others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schedules: Option<String>,
    /// Whether all of them together try the whole enumeration.
    pub exhaustive: bool,
}

impl Shards {
    pub(super) fn is_sound(&self) -> bool {
        self.of <= SHARDS_MAX
            && !self.ran.is_empty()
            && self.ran.iter().all(|index| (1..=self.of).contains(index))
    }

    pub(super) fn is_whole(&self) -> bool {
        self.ran.len() == self.of as usize
    }

    pub(super) fn title(&self) -> String {
        match self.ran.first() {
            Some(only) if self.ran.len() == 1 => format!("shard {only}/{}", self.of),
            _ => format!("{} of {} shards", self.ran.len(), self.of),
        }
    }

    /// `has_strangers` says that shards of another search of the same subject were given.
    pub(super) fn missing(&self, has_strangers: bool) -> Option<Gap> {
        if self.is_whole() {
            return None;
        }
        let absent = (1..=self.of).filter(|index| !self.ran.contains(index));
        let shown: Vec<u32> = absent.take(MISSING_SHOWN).collect();
        let more = self.of as usize - self.ran.len() - shown.len();
        Some(Gap::MissingShards {
            shown,
            more,
            of: self.of,
            has_strangers,
        })
    }
}

impl Run {
    /// Says that this run is one shard of the search that is described.
    pub(crate) fn set_shard(&mut self, shard: Shard, search: String) {
        if shard == Shard::WHOLE {
            return;
        }
        self.shards = Some(Shards {
            of: shard.of,
            ran: [shard.index].into(),
            search,
            schedules: None,
            exhaustive: self.exhaustive,
        });
        self.exhaustive = false;
    }
}
