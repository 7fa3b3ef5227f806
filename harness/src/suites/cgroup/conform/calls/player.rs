//! The program that makes the calls, and its runs on the simulator.

use std::fmt;
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use understudy_model::cgroup::{Cgroupfs, World};
use understudy_model::machine::Chooser;
use understudy_model::machine::journal::Keeping;
use understudy_sim::cgroup::Simulator;
use understudy_sim::process::Execution;

use super::image::Image;
use crate::cgroup::Machine;
use crate::cgroup::conform::freestanding;
use crate::engine::program::{Job, Limits, Manner, Part, Stop};
use crate::engine::threads::on_own_thread;
use crate::error::{Context, Error, Result};
use crate::setup::{Stamp, Workshop, cache_folder};

const SOURCE: &str = include_str!("../../../../../adapters/linux/player.c");
const TIMEOUT: Duration = Duration::from_secs(120);

/// The two ways in which the simulator runs a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Run,
    Explore,
}

impl Mode {
    pub const ALL: [Self; 2] = [Self::Run, Self::Explore];
}

impl fmt::Display for Mode {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Run => "`cgroup run`",
            Self::Explore => "`cgroup explore`",
        })
    }
}

pub struct Player(PathBuf);

impl Player {
    /// Builds it unless the cache has it.
    pub fn get() -> Result<Self> {
        if !cfg!(target_arch = "x86_64") {
            return Err(Error::not_ready(
                "the comparison of system calls runs one x86-64 program in a guest and on this host, so it needs an x86-64 host",
            ));
        }
        let sources = freestanding::digest_of(SOURCE);
        let folder = cache_folder()
            .join("guests")
            .join(format!("player-{sources:016x}"));
        if Stamp::read(&folder).is_none() {
            let workshop = Workshop::enter(None)?;
            // Another process may have built it meanwhile, and be running it.
            if Stamp::read(&folder).is_none() {
                workshop.produce(&folder, 0, |out| {
                    freestanding::build("player", SOURCE, out)?;
                    Ok(String::new())
                })?;
            }
        }
        Ok(Self(folder.join("player")))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Returns what each step has given.
    pub fn simulate(&self, image: &Image, world: &World, mode: Mode) -> Result<Vec<String>> {
        const CANNOT: &str = "cannot use a temporary file";
        let execution = match mode {
            Mode::Run => Execution::Parallel,
            Mode::Explore => Execution::Deterministic,
        };
        let mut file = tempfile::tempfile().context(CANNOT)?;
        file.write_all(&image.bytes(mode == Mode::Explore))
            .context(CANNOT)?;
        let input = Arc::new(file.try_clone().context(CANNOT)?.into());
        let job = Job::<Machine>::new([self.0.clone().into()]);
        let programs = job.programs([Some(input), None, None], None)?;
        let manner = Manner {
            execution,
            keeping: Keeping::None,
            prints: false,
        };
        let setting = job
            .surroundings
            .setting(Cgroupfs::new(world.clone()), manner);
        let limits = Limits {
            timeout: TIMEOUT,
            captures: &[],
            endless: None,
        };
        let ending = on_own_thread(|| {
            let mut simulator =
                Simulator::start(&programs, execution).map_err(Error::not_ready_because)?;
            let mut server = simulator.boot(&setting, Chooser::default(), manner.keeping);
            job.run(Part::Main, &mut simulator.supervisor, &mut server, &limits)
        })?;
        let mut played = Vec::new();
        file.rewind()
            .and_then(|()| file.read_to_end(&mut played))
            .context(CANNOT)?;
        let results = match ending {
            Ok(_) => image.results(&played),
            Err(Stop::Deadlock(_)) => image.results_until(&played, "a deadlock"),
            Err(stop) => return Err(Error::not_ready(format!("a program under {mode} {stop}"))),
        };
        results.ok_or_else(|| {
            Error::not_ready(format!("a program under {mode} has not come to its end"))
        })
    }
}
