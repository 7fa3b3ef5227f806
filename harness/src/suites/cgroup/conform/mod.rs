//! `cgroup conform`: the model, and the simulator around it, against a real kernel.

pub mod calls;
mod freestanding;
pub mod kernels;
mod operations;
mod real;
mod shrink;
mod wire;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;
pub use operations::{Operations, failing_part, shrink_difference};
pub use real::RealKernel;
use understudy_model::cgroup::{World, rules};

use super::Cgroups;
use crate::engine::threads::share_out;
use crate::engine::{SavedCase, Settings, Subject};
use crate::error::{Context, Result};
use crate::report::{Gap, Limit, Reach, Run, Site};
use crate::setup::Catalogue;
use crate::verdict::{Explanation, Handling, Identity, Place, Sighting, Suspect, Tally, Tolerance};

const DEFAULT_STEPS: u64 = 10_000;
const SEQUENCE_LEN: u64 = 250;
/// Sequences are made, and shared out among the guests, this many at a time.
const ROUND_LEN: usize = 40;
/// Each takes a minute or so to shrink.
const FINDINGS_MAX: usize = 5;

/// What is generated, and what the kernel is compared with.
pub trait Level: Sync {
    type Sequence: Send;
    /// A sequence that both have carried out.
    type Trial: Send;

    /// What a finding says that its saved case is.
    const REMARK: &str;
    /// What is put before the kernel's name in a run's version.
    const COMPARISON: &str;

    fn generate(&mut self, world: &World, seed: u64, len: usize) -> Self::Sequence;
    fn try_out(&self, kernel: &mut RealKernel, sequence: Self::Sequence) -> Result<Self::Trial>;
    fn assess(&mut self, trial: &Self::Trial) -> Assessment;
    /// The whole trial, as a saved case has it.
    fn saved(trial: &Self::Trial) -> serde_json::Value;
    /// Shrinks a trial's difference, and explains it if a kernel that has just booted shows it too.
    fn explain(
        &self,
        kernel: &mut RealKernel,
        trial: &Self::Trial,
        identity: &Identity,
        settings: &Settings,
    ) -> Result<Option<Explanation>>;
    fn reach(&self, world: &World) -> Vec<Reach>;
}

pub struct Assessment {
    /// How many steps have been compared.
    steps: usize,
    /// The kind of step at which the two first differ.
    difference: Option<String>,
}

pub struct Conformance {
    pub world: World,
    /// The guest's, in MiB.
    pub memory: u64,
    /// Where to save each sequence with the kernel's answers.
    pub record: Option<PathBuf>,
}

pub fn title(world: &World) -> String {
    format!("{} {}", world.kernel_version(), world.layout_kind())
}

/// The world with the disks that a guest has.
pub fn with_disks(world: World) -> World {
    real::DISKS
        .into_iter()
        .fold(world, |world, (major, minor)| world.disk(major, minor))
}

fn model() -> Subject<Cgroups> {
    Subject::pure("reference", Cgroups::reference)
}

/// An example is a length, and a position among the trials that differ.
type Differences = Tally<(usize, usize)>;

fn note_difference(
    tally: &mut Differences,
    world: &World,
    topic: &str,
    remark: &'static str,
    example: (usize, usize),
) {
    // A difference from one kernel says nothing of another.
    let location = format!("{}: {topic}", title(world));
    let site = Site {
        key: location.clone(),
        ..Site::default()
    };
    tally.record(Sighting {
        identity: Identity::new(rules::MODEL_DIFFERS.name, None, topic),
        remark: remark.into(),
        count: 1,
        place: Some(Place {
            location,
            order: 0,
            site: Some(site),
        }),
        example,
    });
}

/// What the guests have shown so far.
struct Comparison<L: Level> {
    level: L,
    world: World,
    tally: Differences,
    differing: Vec<L::Trial>,
    topics: BTreeSet<String>,
}

impl Conformance {
    pub fn run<L: Level>(&self, level: L, settings: &Settings) -> Result<Run> {
        let world = with_disks(self.world.clone());
        if let Some(folder) = &self.record {
            std::fs::create_dir_all(folder).in_file(folder)?;
        }
        let mut collector = model().collector(&settings.policy, Tolerance::None)?;
        collector.run.version = title(&world);
        collector.run.seed = Some(settings.seed);
        let mut tally = Tally::default();
        let Some(image) = tally.survive(kernels::open(world.kernel_version()))? else {
            return collector.conclude(tally, |_| Ok(Vec::new()));
        };
        collector.run.version = format!(
            "{} Linux {}, layout {}",
            L::COMPARISON,
            image.release,
            world.layout_kind()
        );

        let wanted = settings.cases.unwrap_or(DEFAULT_STEPS);
        let progress = settings.progress_bar(wanted, title(&world));
        let jobs = settings
            .jobs
            .get()
            .min(ROUND_LEN)
            .min(wanted.div_ceil(4 * SEQUENCE_LEN) as usize);
        let mut kernels: Vec<RealKernel> = (0..jobs)
            .map(|_| RealKernel::new(&image, &world, self.memory))
            .collect();
        let mut comparison = Comparison {
            level,
            world: world.clone(),
            tally,
            differing: Vec::new(),
            topics: BTreeSet::new(),
        };
        let compared = self.compare(
            &mut comparison,
            &mut kernels,
            wanted,
            settings.seed,
            &progress,
        );
        let Comparison {
            level,
            mut tally,
            differing,
            ..
        } = comparison;
        if tally.survive(compared)?.is_some() {
            collector.run.reach = level.reach(&world);
        }
        let run = collector.conclude(tally, |suspects| {
            let mut explanations = Vec::new();
            for Suspect { identity, examples } in suspects {
                progress.set_message(format!("shrinking {}", identity.cause));
                let (_, position) = examples[0];
                explanations.push(level.explain(
                    &mut kernels[0],
                    &differing[position],
                    &identity,
                    settings,
                )?);
            }
            Ok(explanations)
        });
        progress.finish_and_clear();
        run
    }

    fn compare<L: Level>(
        &self,
        comparison: &mut Comparison<L>,
        kernels: &mut [RealKernel],
        wanted: u64,
        seed: u64,
        progress: &ProgressBar,
    ) -> Result<()> {
        let mut seeds = fastrand::Rng::with_seed(seed);
        while comparison.tally.counts.cases < wanted {
            if comparison.topics.len() >= FINDINGS_MAX {
                comparison
                    .tally
                    .gaps
                    .insert(Gap::Limit(Limit::Differences(FINDINGS_MAX)));
                break;
            }
            let left = wanted - comparison.tally.counts.cases;
            let count = left
                .div_ceil(SEQUENCE_LEN + SEQUENCE_LEN / 2)
                .min(ROUND_LEN as u64);
            let len = left.min(SEQUENCE_LEN);
            let mut sequences = Vec::new();
            for _ in 0..count {
                sequences.push(comparison.level.generate(
                    &comparison.world,
                    seeds.u64(..),
                    len as usize,
                ));
            }
            let level = &comparison.level;
            let trials = share_out(sequences.into_iter(), &mut *kernels, |kernel| {
                Ok(move |sequence| {
                    level
                        .try_out(kernel, sequence)
                        .inspect(|_| progress.inc(len))
                })
            })?;
            for trial in trials {
                if let Some(folder) = &self.record {
                    record(folder, &comparison.world, &L::saved(&trial))?;
                }
                comparison.add(trial);
            }
            progress.set_position(comparison.tally.counts.cases);
        }
        Ok(())
    }
}

impl<L: Level> Comparison<L> {
    fn add(&mut self, trial: L::Trial) {
        let Assessment { steps, difference } = self.level.assess(&trial);
        self.tally.counts.add(Handling::Judged, steps as u64);
        if let Some(topic) = difference {
            let example = (steps, self.differing.len());
            note_difference(&mut self.tally, &self.world, &topic, L::REMARK, example);
            self.topics.insert(topic);
            self.differing.push(trial);
        }
    }
}

fn record(folder: &Path, world: &World, case: &serde_json::Value) -> Result<()> {
    let saved = SavedCase::new(&model(), rules::MODEL_DIFFERS.name, case)?;
    // A line for each step keeps a trace small and readable. Inside a string, the quotes would be escaped.
    let mut text = serde_json::json!(saved).to_string() + "\n";
    for start in [r#"{"op":"#, r#"{"step":"#] {
        text = text.replace(start, &format!("\n{start}"));
    }
    let name = format!(
        "{}-{:010x}.json",
        title(world).replace(' ', "-"),
        crate::files::digest(text.as_bytes()) >> 24
    );
    crate::files::write_atomically(&folder.join(name), text.as_bytes())
}
