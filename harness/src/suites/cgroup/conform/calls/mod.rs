//! The level that compares the whole simulator: one real program makes the same system calls on it and in a guest.

mod generate;
mod image;
mod outputs;
mod player;
mod program;
mod trace;

use std::collections::BTreeSet;

use understudy_model::cgroup::World;

use self::image::Image;
use self::player::{Mode, Player};
use self::program::Step;
use self::trace::{Difference, Exchange, SAVED_KEY, Trace};
use super::shrink::shorten;
use super::{Assessment, Level, RealKernel, model, note_difference, title};
use crate::cgroup::Cgroups;
use crate::engine::{SavedCase, Settings, Suite};
use crate::error::{Error, Result};
use crate::report::{Reach, Run};
use crate::verdict::{Explanation, Handling, Identity, Tally, Tolerance};

#[derive(Default)]
pub struct Calls {
    /// The kinds of step that have been generated, and those that have been compared.
    generated: BTreeSet<String>,
    compared: BTreeSet<String>,
}

pub struct Trial {
    trace: Trace,
    difference: Option<Difference>,
}

/// Plays a program in a guest, and then on the simulator in these modes.
fn play(kernel: &mut RealKernel, program: Vec<Step>, modes: &[Mode]) -> Result<Trial> {
    let player = Player::get()?;
    let image = Image::new(&program, kernel.world.layout_kind())?;
    let played = kernel.play(player.path(), &image.bytes(true))?;
    let Some(results) = image.results(&played) else {
        return Err(Error::not_ready(
            "a program has not come to its end in the guest",
        ));
    };
    let steps = program.into_iter().zip(results);
    let trace = Trace {
        world: kernel.world.clone(),
        release: kernel.release().into(),
        steps: steps
            .map(|(step, kernel)| Exchange { step, kernel })
            .collect(),
    };
    Ok(Trial {
        difference: trace.difference(&player, modes)?,
        trace,
    })
}

impl Trial {
    /// It ends with the difference.
    fn compared(&self) -> &Trace {
        self.difference
            .as_ref()
            .map_or(&self.trace, |difference| &difference.trace)
    }
}

impl Level for Calls {
    type Sequence = Vec<Step>;
    type Trial = Trial;

    const REMARK: &str = "a program with a kernel's answers";
    const COMPARISON: &str = "in system calls, against";

    fn generate(&mut self, world: &World, seed: u64, len: usize) -> Vec<Step> {
        let program = generate::generate(world, seed, len);
        self.generated.extend(program.iter().map(Step::topic));
        program
    }

    fn try_out(&self, kernel: &mut RealKernel, program: Vec<Step>) -> Result<Trial> {
        play(kernel, program, &Mode::ALL)
    }

    fn assess(&mut self, trial: &Trial) -> Assessment {
        let compared = trial.compared();
        self.compared
            .extend(compared.taken().map(|exchange| exchange.step.topic()));
        Assessment {
            steps: compared.taken().count(),
            difference: trial.difference.as_ref().map(Difference::topic),
        }
    }

    fn saved(trial: &Trial) -> serde_json::Value {
        trial.trace.saved()
    }

    fn explain(
        &self,
        kernel: &mut RealKernel,
        trial: &Trial,
        identity: &Identity,
        _: &Settings,
    ) -> Result<Option<Explanation>> {
        let Some(original) = &trial.difference else {
            return Ok(None);
        };
        let attempt = |kernel: &mut RealKernel, program| -> Result<_> {
            let found = play(kernel, program, &[original.mode])?.difference;
            Ok(found.filter(|found| found.topic() == identity.cause))
        };
        let shortest = shorten(original.trace.program(), 0, |program| {
            Ok(attempt(kernel, program)?.map(|found| found.trace.program()))
        })?;
        kernel.shut_down();
        Ok(attempt(kernel, shortest)?.map(|confirmed| confirmed.explanation()))
    }

    fn reach(&self, _: &World) -> Vec<Reach> {
        vec![Reach {
            of: "kinds of call".into(),
            reached: self.compared.iter().cloned().collect(),
            missed: self.generated.difference(&self.compared).cloned().collect(),
        }]
    }
}

pub fn is_in(saved: &SavedCase) -> bool {
    saved.suite == Cgroups::NAME && saved.has_part(SAVED_KEY)
}

/// Plays a saved program on the simulator, and compares it with the answers that it holds.
pub fn replay(saved: &SavedCase, settings: &Settings) -> Result<Run> {
    let trace: Trace = saved.part(SAVED_KEY)?;
    trace.check()?;
    let mut collector = model().collector(&settings.policy, Tolerance::None)?;
    collector.run.version = title(&trace.world);
    let compare = || trace.difference(&Player::get()?, &Mode::ALL);
    let mut tally = Tally::default();
    if let Some(difference) = tally.survive(compare())? {
        tally.counts.add(Handling::Judged, 1);
        if let Some(difference) = difference {
            note_difference(
                &mut tally,
                &trace.world,
                &difference.topic(),
                Calls::REMARK,
                (0, 0),
            );
        }
    }
    collector.conclude(tally, |suspects| {
        let mut explanations = Vec::new();
        for suspect in suspects {
            let again = compare()?.filter(|again| again.topic() == suspect.identity.cause);
            explanations.push(again.map(|again| again.explanation()));
        }
        Ok(explanations)
    })
}
