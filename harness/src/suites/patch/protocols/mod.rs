//! Subject `protocols` and `patch model`: every interleaving of the ways to patch running code.

mod search;

pub use search::Model;
use understudy_model::patch::protocol::{Fetch, Protocol};

use super::Patching;
use crate::engine::interleavings::{self, Interleaved, Searched};
use crate::error::{Error, Result};
use crate::setup::{Builtin, Release};

pub const BUILTIN: Builtin<Patching> = Builtin {
    name: Model::SUBJECT,
    releases: &[Release::Linked("", interleavings::subject::<Model>)],
    recipe: None,
};

impl Interleaved for Model {
    type Suite = Patching;
    const SUBJECT: &str = "protocols";

    fn all() -> Vec<Self> {
        let of = |protocol: Protocol| {
            protocol.fetches().iter().map(move |fetch| Self {
                protocol,
                fetch: *fetch,
                without: None,
            })
        };
        Protocol::ALL
            .into_iter()
            .flat_map(|(protocol, _)| of(protocol))
            .collect()
    }

    fn validate(self) -> Result<()> {
        let steps = self.protocol.actions(self.fetch).len();
        match self.without {
            Some(step) if !(1..=steps).contains(&step) => Err(Error::new(format!(
                "{} has steps 1 to {steps}",
                Self {
                    without: None,
                    ..self
                }
                .location()
            ))),
            _ => Ok(()),
        }
    }

    fn search(self) -> Searched {
        self.search()
    }

    fn location(self) -> String {
        let without = self
            .without
            .map_or(String::new(), |step| format!(" without step {step}"));
        let fetch = match self.fetch {
            _ if self.protocol.is_race() => "",
            Fetch::Coherent => " on x86",
            Fetch::Incoherent => " on AArch64, PowerPC and RISC-V",
        };
        format!("{}{without}{fetch}", self.protocol.name())
    }

    fn known_defect(self, rule: &str) -> Option<(&'static str, &'static str)> {
        let reason = match (self.protocol, rule) {
            _ if self.without.is_some() => return None,
            (Protocol::PlainCopy, "torn-patch") => {
                "nothing keeps a thread out of the bytes while they change"
            }
            (Protocol::SelfLoop, "torn-patch") => {
                "a pause does not get a thread out of the site, or make it fetch afresh"
            }
            (Protocol::PlainCopy | Protocol::SelfLoop, "false-success") => {
                "it does not serialise the other CPUs"
            }
            (Protocol::TwoLibraries, "page-protection") => "two libraries share a page and no lock",
            _ => return None,
        };
        Some((self.protocol.name(), reason))
    }

    fn actors(self) -> [&'static str; 2] {
        [
            "the patcher",
            if self.protocol.is_race() {
                "the other patcher"
            } else {
                "a thread that calls the function"
            },
        ]
    }

    fn note(self) -> Option<String> {
        let action = self.protocol.actions(self.fetch)[self.without? - 1];
        Some(format!(
            "in the missing step, the patcher {}",
            action.text()
        ))
    }
}
