//! A program with a kernel's answers: how it is saved, compared with the simulator, and shown.

use serde::{Deserialize, Serialize};
use understudy_model::cgroup::World;

use super::image::{ABSENT, Image};
use super::player::{Mode, Player};
use super::program::Step;
use crate::cgroup::conform::title;
use crate::error::{Error, Result};
use crate::report::{Line, Picture};
use crate::verdict::Explanation;

/// Where a saved case has it.
pub const SAVED_KEY: &str = "calls";
const STEPS_MAX: usize = 10_000;
const STEPS_SHOWN: usize = 40;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exchange {
    pub step: Step,
    pub kernel: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trace {
    pub world: World,
    pub release: String,
    pub steps: Vec<Exchange>,
}

/// A trace whose last step the simulator answers differently.
#[derive(Clone)]
pub struct Difference {
    pub trace: Trace,
    pub mode: Mode,
    simulated: String,
}

impl Trace {
    pub fn program(&self) -> Vec<Step> {
        self.steps
            .iter()
            .map(|exchange| exchange.step.clone())
            .collect()
    }

    /// The steps that some task has taken.
    pub fn taken(&self) -> impl Iterator<Item = &Exchange> {
        self.steps
            .iter()
            .filter(|exchange| !exchange.kernel.starts_with(ABSENT))
    }

    pub fn saved(&self) -> serde_json::Value {
        serde_json::json!({SAVED_KEY: self})
    }

    pub fn check(&self) -> Result<()> {
        if !(1..=STEPS_MAX).contains(&self.steps.len()) {
            return Err(Error::new(format!("a program has 1 to {STEPS_MAX} steps")));
        }
        Image::new(&self.program(), self.world.layout_kind()).map(drop)
    }

    /// The first, in the first of these modes that has any.
    pub fn difference(&self, player: &Player, modes: &[Mode]) -> Result<Option<Difference>> {
        let image = Image::new(&self.program(), self.world.layout_kind())?;
        for mode in modes {
            let results = player.simulate(&image, &self.world, *mode)?;
            for (position, simulated) in results.into_iter().enumerate() {
                if simulated != self.steps[position].kernel {
                    let mut trace = self.clone();
                    trace.steps.truncate(position + 1);
                    return Ok(Some(Difference {
                        trace,
                        mode: *mode,
                        simulated,
                    }));
                }
            }
        }
        Ok(None)
    }
}

impl Difference {
    fn last(&self) -> &Exchange {
        self.trace.steps.last().expect("a step differs")
    }

    pub fn topic(&self) -> String {
        self.last().step.topic()
    }

    pub fn location(&self) -> String {
        format!("{}: {}", title(&self.trace.world), self.topic())
    }

    pub fn explanation(&self) -> Explanation {
        let Trace {
            world,
            release,
            steps,
        } = &self.trace;
        let earlier = &steps[..steps.len() - 1];
        let (hidden, shown) = earlier.split_at(earlier.len().saturating_sub(STEPS_SHOWN));
        let mut lines = Vec::new();
        if !hidden.is_empty() {
            lines.push(Line::new(format!("({} earlier steps)", hidden.len())));
        }
        for Exchange { step, kernel } in shown {
            lines.push(Line::new(format!("{step} -> {kernel}")));
        }
        lines.push(Line {
            text: self.last().step.to_string(),
            label: Some(format!(
                "the kernel gives {}, and the simulator {}",
                self.last().kernel,
                self.simulated
            )),
        });
        let mut notes = Vec::new();
        let followed = world.kernel_version().release();
        if release != followed {
            notes.push(format!("the model follows {followed}"));
        }
        Explanation {
            cause: self.topic(),
            summary: format!(
                "{} differs from Linux {release} on `{}`",
                self.mode,
                self.topic()
            ),
            location: self.location(),
            case: self.trace.saved(),
            pictures: vec![Picture::Listing { lines }],
            notes,
            ..Explanation::default()
        }
    }
}
