//! Runs a program that plays scripts on a real library, on the simulator.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use understudy_model::cgroup::MOUNT_POINT;
use understudy_model::cgroup::contract::Function;
use understudy_model::machine::journal::Keeping;
use understudy_sim::cgroup::Simulator;
use understudy_sim::process::Execution;

use super::{Outcome, Performance, Script, arguments};
use crate::cgroup::case::{Evidence, Input};
use crate::cgroup::{Answer, Case, Cgroups, Machine, Usage};
use crate::engine::program::{Capture, Job, Limits, Manner, Part, Stop};
use crate::engine::threads::{keep_to_one_core, on_own_thread};
use crate::engine::{Driver, Response, Subject};
use crate::error::{Context, Error, Result};

/// The part that every such program has.
pub const SCRIPT_PLAYER: &str = include_str!("../../../../adapters/cgroup-library/script.h");
const CANNOT_DRIVE: i32 = 2;
const TIMEOUT: Duration = Duration::from_secs(10);
const NO_SCRIPT: &str = "the case is no script of calls";

/// Answers scripts until their sender goes.
fn serve(
    command: Vec<OsString>,
    scripts: mpsc::Receiver<Script>,
    performances: &mpsc::Sender<Result<Performance>>,
) -> Result<()> {
    static NEXT_CORE: AtomicUsize = AtomicUsize::new(0);
    keep_to_one_core(0, NEXT_CORE.fetch_add(1, Ordering::Relaxed));
    let (mut job, input, output) = (
        Job::<Machine>::new(command),
        Capture::new()?,
        Capture::new()?,
    );
    // A case must find the counters as it has set them.
    job.surroundings.usage = Usage::Fixed;
    let programs = job.programs([input.stream()?, output.stream()?, output.stream()?], None)?;
    let mut simulator =
        Simulator::start(&programs, Execution::Deterministic).map_err(Error::not_ready_because)?;
    for script in scripts {
        let line = |function: &Function| {
            format!(
                "{} {} {}\n",
                function.name(),
                arguments(function).len(),
                arguments(function).join(" ")
            )
        };
        input.refill(
            format!(
                "{MOUNT_POINT}/{}\n{}",
                script.path().display(),
                String::from_iter(script.calls.iter().map(line))
            )
            .as_bytes(),
        )?;
        output.refill(b"")?;
        let manner = Manner {
            execution: Execution::Deterministic,
            keeping: Keeping::States,
            prints: false,
        };
        let setting = job.surroundings.setting(script.initial_state(), manner);
        let mut server = simulator.boot(&setting, script.chooser(), manner.keeping);
        let limits = Limits {
            timeout: TIMEOUT,
            captures: &[&output],
            endless: Some((Duration::MAX, 100_000)),
        };
        let otherwise = match job
            .run(Part::Main, &mut simulator.supervisor, &mut server, &limits)?
            .map(|status| (status.code(), status.signal()))
        {
            Ok((Some(CANNOT_DRIVE), _)) => {
                return Err(Error::not_ready(format!(
                    "the library cannot be driven: {}",
                    String::from_utf8_lossy(&output.tail(300))
                )));
            }
            Err(stop @ Stop::Interrupted(_)) => {
                return Err(Error::not_ready(format!("the driver {stop}")));
            }
            Ok((_, Some(libc::SIGALRM))) | Err(_) => Outcome::Hung,
            Ok((_, signal)) => Outcome::Crashed(signal.unwrap_or(0)),
        };
        _ = performances.send(Ok(
            script.performance(&server.system.journal.entries, otherwise)
        ));
    }
    Ok(())
}

/// `lack` says why the library cannot be given a call, if it cannot.
pub fn subject(
    name: &str,
    command: Vec<OsString>,
    lack: impl Fn(&Function) -> Option<String> + Clone + Send + Sync + 'static,
) -> Result<Subject<Cgroups>> {
    // Otherwise every case would report it.
    on_own_thread(|| Simulator::start(&[], Execution::Deterministic).map(drop))
        .map_err(Error::not_ready_because)?;
    let driver = Driver::Contained(Box::new(move || {
        let (command, lack) = (command.clone(), lack.clone());
        let (requests, scripts) = mpsc::channel();
        let (replies, performances) = mpsc::channel();
        std::thread::spawn(move || {
            if let Err(error) = serve(command, scripts, &replies) {
                _ = replies.send(Err(error));
            }
        });
        Box::new(move |case: &Case| {
            let Input::Script(script) = &case.0 else {
                return Ok(Response::Skipped(NO_SCRIPT.into()));
            };
            if let Some(reason) = script.calls.iter().find_map(&lack) {
                return Ok(Response::Skipped(reason));
            }
            _ = requests.send(script.clone());
            let performance = performances
                .recv()
                .context("the driver's thread has ended")??;
            Ok(Response::Answer(Answer(Evidence::Performance(performance))))
        })
    }));
    Ok(Subject {
        out_of_scope: |case: &Case| (!matches!(case.0, Input::Script(_))).then_some(NO_SCRIPT),
        ..Subject::driven(name, driver)
    })
}
