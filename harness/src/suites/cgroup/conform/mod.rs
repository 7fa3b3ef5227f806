//! `cgroup conform`: the model against a real kernel.

pub mod kernels;
mod real;
mod shrink;
mod wire;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use indicatif::ProgressBar;
use kernels::Image;
pub use real::RealKernel;
pub use shrink::{failing_part, shrink_difference};
use understudy_model::cgroup::script::{self, Coverage, Op, Trace};
use understudy_model::cgroup::{World, rules};

use super::case::{Input, topic};
use super::{Case, Cgroups};
use crate::engine::threads::share_out;
use crate::engine::{SavedCase, Settings, Subject, Suite, Tolerance};
use crate::error::{Context, Result};
use crate::report::{Reach, Run};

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

impl Conformance {
    pub fn run(&self, settings: &Settings) -> Result<Run> {
        let (started, world) = (Instant::now(), with_disks(self.world.clone()));
        self.record
            .as_deref()
            .map(|folder| std::fs::create_dir_all(folder).in_file(folder))
            .transpose()?;
        let mut run = Run::new(
            Cgroups::NAME,
            "reference",
            &title(&world),
            Some("reference".into()),
        );
        let result = kernels::open(world.kernel_version())
            .and_then(|image| self.compare(&image, &world, settings, &mut run));
        Run {
            seed: Some(settings.seed),
            ..run
        }
        .finish(started, result)
    }

    fn compare(
        &self,
        image: &Image,
        world: &World,
        settings: &Settings,
        run: &mut Run,
    ) -> Result<()> {
        run.version = format!(
            "against Linux {}, layout {}",
            image.release,
            world.layout_kind()
        );
        let wanted = settings.cases.unwrap_or(DEFAULT_OPERATIONS);
        let progress = settings.progress_bar(wanted, title(world));
        let jobs = settings
            .jobs
            .get()
            .min(ROUND_LEN)
            .min(wanted.div_ceil(4 * SCRIPT_LEN) as usize);
        let (mut coverage, mut seeds) =
            (Coverage::default(), fastrand::Rng::with_seed(settings.seed));
        // By topic: how often, and the shortest.
        let mut differences = BTreeMap::<String, (u64, Trace)>::new();
        let mut kernels =
            Vec::from_iter((0..jobs).map(|_| RealKernel::new(image, world, self.memory)));
        while run.cases < wanted && differences.len() < FINDINGS_MAX {
            let left = wanted - run.cases;
            let count = left
                .div_ceil(SCRIPT_LEN + SCRIPT_LEN / 2)
                .min(ROUND_LEN as u64);
            let scripts = (0..count).map(|_| {
                script::generate(
                    world,
                    seeds.u64(..),
                    left.min(SCRIPT_LEN) as usize,
                    &mut coverage,
                )
            });
            for trial in run_all(&mut kernels, scripts.collect(), &progress)? {
                run.cases += trial
                    .difference
                    .map_or(trial.trace.steps.len(), |at| at + 1)
                    as u64;
                self.record
                    .as_deref()
                    .map(|folder| record(folder, &trial.trace))
                    .transpose()?;
                if let Some(trace) = failing_part(trial) {
                    let (count, shortest) = differences
                        .entry(topic(&trace.steps))
                        .or_insert_with(|| (0, trace.clone()));
                    *count += 1;
                    if trace.steps.len() < shortest.steps.len() {
                        *shortest = trace;
                    }
                }
            }
        }
        if run.cases < wanted {
            run.incomplete.push(format!(
                "stopped at the limit of {FINDINGS_MAX} kinds of difference"
            ));
        }
        let reach = coverage.reach(world);
        run.reach = vec![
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
        for (index, (topic, (count, trace))) in differences.into_iter().enumerate() {
            progress.set_message(format!("shrinking {topic}"));
            let shrunk = (index < FINDINGS_MAX)
                .then(|| shrink_difference(&mut kernels[0], trace.clone()))
                .transpose()?;
            let (trace, repeats) = shrunk.unwrap_or((trace, true));
            for mut finding in settings
                .judge(&model(), &[Case(Input::Trace(trace))], Tolerance::None)?
                .findings
            {
                finding.notes.extend(
                    (!repeats).then(|| "a kernel that has just booted does not repeat this".into()),
                );
                run.findings.push(finding.seen_in(count));
            }
        }
        progress.finish_and_clear();
        Ok(())
    }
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
