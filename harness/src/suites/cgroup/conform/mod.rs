//! `cgroup conform`: the model against a real kernel.

pub mod kernels;
mod real;
mod shrink;
mod wire;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;
pub use real::RealKernel;
pub use shrink::{failing_part, shrink_difference};
use understudy_model::cgroup::script::{self, Coverage, Op, Trace};
use understudy_model::cgroup::{World, rules};

use super::case::{Input, topic};
use super::{Case, Cgroups};
use crate::engine::threads::share_out;
use crate::engine::{Examiner, Explainer, SavedCase, Settings, Subject};
use crate::error::{Context, Result};
use crate::report::{Gap, Limit, Reach, Run, Site};
use crate::setup::Catalogue;
use crate::verdict::{Explanation, Handling, Identity, Place, Sighting, Suspect, Tally, Tolerance};

const DEFAULT_OPERATIONS: u64 = 10_000;
const SCRIPT_LEN: u64 = 250;
/// Scripts are made, and shared out among the guests, this many at a time.
const ROUND_LEN: usize = 40;
/// Each takes a minute or so to shrink.
const FINDINGS_MAX: usize = 5;

pub struct Conformance {
    pub world: World,
    /// The guest's, in MiB.
    pub memory: u64,
    /// Where to save each script with the kernel's answers.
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

/// What the guests have shown so far.
#[derive(Default)]
struct Comparison {
    /// An example is a length, and a position among the traces.
    tally: Tally<(usize, usize)>,
    /// Each ends with its first difference.
    traces: Vec<Trace>,
    topics: BTreeSet<String>,
    coverage: Coverage,
}

impl Conformance {
    pub fn run(&self, settings: &Settings) -> Result<Run> {
        let world = with_disks(self.world.clone());
        if let Some(folder) = &self.record {
            std::fs::create_dir_all(folder).in_file(folder)?;
        }
        let mut collector = model().collector(&settings.policy, Tolerance::None)?;
        collector.run.version = title(&world);
        collector.run.seed = Some(settings.seed);
        let mut comparison = Comparison::default();
        let Some(image) = comparison
            .tally
            .survive(kernels::open(world.kernel_version()))?
        else {
            return collector.conclude(comparison.tally, |_| Ok(Vec::new()));
        };
        collector.run.version = format!(
            "against Linux {}, layout {}",
            image.release,
            world.layout_kind()
        );

        let wanted = settings.cases.unwrap_or(DEFAULT_OPERATIONS);
        let progress = settings.progress_bar(wanted, title(&world));
        let jobs = settings
            .jobs
            .get()
            .min(ROUND_LEN)
            .min(wanted.div_ceil(4 * SCRIPT_LEN) as usize);
        let mut kernels: Vec<RealKernel> = (0..jobs)
            .map(|_| RealKernel::new(&image, &world, self.memory))
            .collect();
        let compared = self.compare(
            &world,
            &mut kernels,
            wanted,
            settings.seed,
            &progress,
            &mut comparison,
        );
        if comparison.tally.survive(compared)?.is_some() {
            let reach = comparison.coverage.reach(&world);
            collector.run.reach = vec![
                Reach {
                    of: "files".into(),
                    reached: reach.files,
                    missed: reach.files_missed,
                },
                Reach {
                    of: "errnos".into(),
                    reached: reach.errnos,
                    missed: reach.errnos_missed,
                },
            ];
        }
        let run = collector.conclude(comparison.tally, |suspects| {
            let mut explanations = Vec::new();
            for Suspect { identity, examples } in suspects {
                progress.set_message(format!("shrinking {}", identity.cause));
                let (_, position) = examples[0];
                explanations.push(replay(
                    &mut kernels[0],
                    comparison.traces[position].clone(),
                    &identity,
                    settings,
                )?);
            }
            Ok(explanations)
        });
        progress.finish_and_clear();
        run
    }

    fn compare(
        &self,
        world: &World,
        kernels: &mut [RealKernel],
        wanted: u64,
        seed: u64,
        progress: &ProgressBar,
        comparison: &mut Comparison,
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
                .div_ceil(SCRIPT_LEN + SCRIPT_LEN / 2)
                .min(ROUND_LEN as u64);
            let len = left.min(SCRIPT_LEN) as usize;
            let scripts = (0..count)
                .map(|_| script::generate(world, seeds.u64(..), len, &mut comparison.coverage));
            for trial in run_all(kernels, scripts.collect(), progress)? {
                let steps = trial
                    .difference
                    .map_or(trial.trace.steps.len(), |at| at + 1);
                comparison.tally.counts.add(Handling::Judged, steps as u64);
                if let Some(folder) = &self.record {
                    record(folder, &trial.trace)?;
                }
                if let Some(trace) = failing_part(trial) {
                    comparison.add_difference(trace);
                }
            }
        }
        Ok(())
    }
}

impl Comparison {
    fn add_difference(&mut self, trace: Trace) {
        let topic = topic(&trace.steps);
        let case = Case(Input::Trace(trace.clone()));
        // A difference from one kernel says nothing of another.
        let location = Cgroups::location(&case);
        let site = Site {
            key: location.clone(),
            ..Site::default()
        };
        self.tally.record(Sighting {
            identity: Identity::new(rules::MODEL_DIFFERS.name, None, &topic),
            remark: Cgroups::remark(&case).into(),
            count: 1,
            place: Some(Place {
                location,
                order: 0,
                site: Some(site),
            }),
            example: (trace.steps.len(), self.traces.len()),
        });
        self.topics.insert(topic);
        self.traces.push(trace);
    }
}

/// Shrinks a difference, and explains it if a kernel that has just booted shows it too.
fn replay(
    kernel: &mut RealKernel,
    trace: Trace,
    identity: &Identity,
    settings: &Settings,
) -> Result<Option<Explanation>> {
    let (trace, repeats) = shrink_difference(kernel, trace)?;
    if !repeats {
        return Ok(None);
    }
    Examiner::new(&model(), settings.timeout).replay(&Case(Input::Trace(trace)), identity)
}

/// The trials are in the scripts' order.
fn run_all(
    kernels: &mut [RealKernel],
    scripts: Vec<Vec<Op>>,
    progress: &ProgressBar,
) -> Result<Vec<real::Trial>> {
    share_out(scripts.into_iter(), kernels, |kernel| {
        Ok(move |ops| {
            kernel
                .run(ops)
                .inspect(|trial| progress.inc(trial.trace.steps.len() as u64))
        })
    })
}

fn record(folder: &Path, trace: &Trace) -> Result<()> {
    let saved = SavedCase::new(
        &model(),
        rules::MODEL_DIFFERS.name,
        &Case(Input::Trace(trace.clone())),
    )?;
    // A line for each step keeps a trace small and readable. Inside a string, the quotes would be escaped.
    let text = serde_json::json!(saved)
        .to_string()
        .replace(r#"{"op":"#, "\n{\"op\":")
        + "\n";
    let name = format!(
        "{}-{:010x}.json",
        title(&trace.world).replace(' ', "-"),
        crate::files::digest(text.as_bytes()) >> 24
    );
    crate::files::write_atomically(&folder.join(name), text.as_bytes())
}
