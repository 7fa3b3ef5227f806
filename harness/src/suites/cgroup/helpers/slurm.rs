//! The `common_*` functions of Slurm's cgroup plugins, in a driver that runs on the simulator.

use std::ffi::OsString;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use understudy_model::cgroup::MOUNT_POINT;
use understudy_model::cgroup::contract::Function;
use understudy_model::machine::journal::Keeping;
use understudy_sim::cgroup::Simulator;
use understudy_sim::process::Execution;

use super::{Outcome, Performance, Script, arguments, slurm_defects};
use crate::cgroup::case::{Evidence, Input};
use crate::cgroup::{Answer, Case, Cgroups, Machine};
use crate::engine::program::{Capture, Job, Limits, Manner, Part, Stop};
use crate::engine::threads::{keep_to_one_core, on_own_thread};
use crate::engine::{Driver, Response, Subject};
use crate::error::{Context, Error, Result};
use crate::setup::DebianSuite::{Bookworm, Trixie};
use crate::setup::{Builtin, Origin, Recipe, Release, Workshop, find_file, find_program, run};

const GLUE: &str = include_str!("../../../../adapters/slurm/driver.c");
const OWN_BUILD: &str = "a cgroup_v2.so or cgroup_v1.so, or a build or installation that has one";
const LIBRARY: &str = "libslurmfull.so";
const TIMEOUT: Duration = Duration::from_secs(10);

pub const BUILTIN: Builtin<Cgroups> = Builtin {
    name: "slurm",
    releases: &[
        Release::Pinned("22.05.8", Bookworm),
        Release::Pinned("24.11.5", Trixie),
    ],
    recipe: Some(Recipe {
        own_build: OWN_BUILD,
        glue: &[GLUE],
        source_extensions: &["so"],
        build,
        open,
    }),
};

fn build(workshop: &Workshop, origin: Origin, out: &Path) -> Result<String> {
    let suite = if let Origin::Debian(suite) = origin {
        suite
    } else {
        Trixie
    };
    let package = workshop.debian_packages(suite, &["slurm-wlm-basic-plugins", "libc6"])?;
    let tree = if let Origin::Path(tree) = origin {
        tree
    } else {
        &package.root
    };
    // Both plugins have the same helpers, and that of v1 needs no D-Bus.
    let plugin = find_file(tree, "cgroup_v1.so").or_else(|| find_file(tree, "cgroup_v2.so"));
    let plugin = plugin
        .ok_or(format!("this is not {OWN_BUILD}"))
        .in_file(tree)?;
    let beside = Some(plugin.with_file_name(LIBRARY)).filter(|library| library.is_file());
    let library = beside
        .or_else(|| find_file(tree, LIBRARY).filter(|_| tree.is_dir()))
        .or_else(|| find_file(&package.root, LIBRARY));
    // A plugin needs a C library that is as new as its own.
    let runtime = [
        "ld-linux-x86-64.so.2",
        "libc.so.6",
        "libm.so.6",
        "libresolv.so.2",
    ]
    .map(|name| (find_file(&package.root, name), name));
    for (file, name) in runtime
        .into_iter()
        .chain([(Some(plugin), "plugin.so"), (library, LIBRARY)])
    {
        let file =
            file.ok_or_else(|| Error::not_ready(format!("Debian has no {name} for this machine")))?;
        fs::copy(&file, out.join(name)).in_file(&file)?;
    }
    fs::write(out.join("driver.c"), GLUE).in_file(out)?;
    run(Command::new(find_program("cc", "gcc")?)
        .args(["-O1", "-rdynamic", "-o", "driver", "driver.c"])
        .current_dir(out))?;
    can_wait(out).map_err(|error| error.about(tree.display()))?;
    Ok(if matches!(origin, Origin::Debian(_)) {
        package.version
    } else {
        String::new()
    })
}

/// Slurm's library must come before the C library, which has an `error` too.
fn command(folder: &Path) -> Vec<OsString> {
    let [loader, driver, plugin] =
        ["ld-linux-x86-64.so.2", "driver", "plugin.so"].map(|name| folder.join(name).into());
    vec![
        loader,
        "--library-path".into(),
        folder.into(),
        "--preload".into(),
        LIBRARY.into(),
        driver,
        plugin,
    ]
}

/// Loads the plugin, and calls nothing.
fn can_wait(folder: &Path) -> Result<bool> {
    let words = command(folder);
    let output = Command::new(&words[0])
        .args(&words[1..])
        .stdin(std::process::Stdio::null())
        .output()
        .in_file(folder)?;
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
        .trim()
        .to_owned();
    if output.status.success() {
        Ok(said == "waits")
    } else {
        Err(Error::new(format!("cannot load the plugin: {said}")))
    }
}

/// Answers scripts until their sender goes.
fn serve(
    folder: &Path,
    scripts: mpsc::Receiver<Script>,
    performances: &mpsc::Sender<Result<Performance>>,
) -> Result<()> {
    static NEXT_CORE: AtomicUsize = AtomicUsize::new(0);
    keep_to_one_core(0, NEXT_CORE.fetch_add(1, Ordering::Relaxed));
    let (job, input, output) = (
        Job::<Machine>::new(command(folder)),
        Capture::new()?,
        Capture::new()?,
    );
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
            Ok((Some(2), _)) => {
                return Err(Error::not_ready(format!(
                    "the plugin cannot be driven: {}",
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

fn open(folder: &Path, _version: &str) -> Result<Subject<Cgroups>> {
    // Otherwise every case would report it.
    on_own_thread(|| Simulator::start(&[], Execution::Deterministic).map(drop))
        .map_err(Error::not_ready_because)?;
    let (folder, is_recent) = (folder.to_owned(), can_wait(folder)?);
    let driver = Driver::Contained(Box::new(move || {
        let (folder, (requests, scripts), (replies, performances)) =
            (folder.clone(), mpsc::channel(), mpsc::channel());
        std::thread::spawn(move || {
            serve(&folder, scripts, &replies)
                .map_err(|error| replies.send(Err(error)))
                .is_ok()
        });
        Box::new(move |case: &Case| match &case.0 {
            Input::Script(script)
                if is_recent
                    || !script
                        .calls
                        .iter()
                        .any(|call| matches!(call, Function::WaitMoved(_))) =>
            {
                _ = requests.send(script.clone());
                Ok(Response::Answer(Answer(Evidence::Performance(
                    performances
                        .recv()
                        .context("the driver's thread has ended")??,
                ))))
            }
            _ => Ok(Response::Skipped(
                "this version cannot wait for a move".into(),
            )),
        })
    }));
    let out_of_scope = |case: &Case| {
        (!matches!(case.0, Input::Script(_))).then_some("the case is no script of calls")
    };
    Ok(slurm_defects::declare(
        Subject {
            out_of_scope,
            ..Subject::driven("slurm", driver)
        },
        is_recent,
    ))
}
