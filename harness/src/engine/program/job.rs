//! A command, with the world that it runs in, and the running of it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use understudy_sim::process::{Ending, Program, Supervisor};

use super::limits::Watch;
use super::{Limits, Stop, Surroundings};
use crate::engine::Suite;
use crate::error::{Error, Result};
use crate::word::Word;

/// The programs of a run, in the order in which the simulator has them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Setup,
    Main,
    Check,
}

/// Where a program's run begins.
#[derive(Clone, Copy)]
pub enum Start {
    Beginning(Part),
    /// In the main program, where a snapshot has been restored.
    Snapshot,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job<W> {
    pub command: Vec<Word>,
    pub setup: Option<String>,
    pub check: Option<String>,
    #[serde(flatten)]
    pub surroundings: W,
    pub folder: Option<Word>,
    /// Changes to the caller's. No value means that the variable is removed.
    pub environment: Vec<(Word, Option<Word>)>,
}

impl<W: Surroundings> Job<W> {
    pub fn new(command: impl IntoIterator<Item = OsString>) -> Self {
        Self {
            command: command.into_iter().map(Word::from).collect(),
            setup: None,
            check: None,
            surroundings: W::default(),
            folder: None,
            environment: Vec::new(),
        }
    }

    /// The program's, without its folder.
    pub fn name(&self) -> String {
        let program = self
            .command
            .first()
            .map(Word::os_string)
            .unwrap_or_default();
        Path::new(&program)
            .file_name()
            .unwrap_or(&program)
            .to_string_lossy()
            .into_owned()
    }

    /// One for each [`Part`].
    pub fn programs(
        &self,
        streams: [Option<Arc<OwnedFd>>; 3],
        temporary: Option<&Path>,
    ) -> Result<[Program; 3]> {
        let mut variables = BTreeMap::from_iter(std::env::vars_os());
        variables.extend(temporary.map(|folder| ("TMPDIR".into(), folder.into())));
        for (name, value) in &self.environment {
            variables.remove(&name.os_string());
            variables.extend(
                value
                    .as_ref()
                    .map(|value| (name.os_string(), value.os_string())),
            );
        }
        // LeakSanitizer stops a program's threads with ptrace, which a traced program cannot do.
        let leak_options = variables.entry("LSAN_OPTIONS".into()).or_default();
        leak_options.push(if leak_options.is_empty() {
            "detect_leaks=0"
        } else {
            ":detect_leaks=0"
        });
        let arguments = Vec::from_iter(self.command.iter().map(Word::os_string));
        let name = arguments
            .first()
            .ok_or_else(|| Error::new("there is no command to run"))?;
        let folder = self.folder.as_ref().map(Word::path);
        let path = if name.as_encoded_bytes().contains(&b'/') {
            name.into()
        } else {
            let folders = variables
                .get(std::ffi::OsStr::new("PATH"))
                .map_or("/usr/bin:/bin".as_ref(), OsString::as_os_str);
            let missing = |_| {
                Error::cannot_start(format!(
                    "cannot run `{}`: it is not on the PATH; give its path, as in ./{0}",
                    name.display()
                ))
            };
            which::which_in(
                name,
                Some(folders),
                folder.as_deref().unwrap_or(".".as_ref()),
            )
            .map_err(missing)?
        };
        let environment = variables
            .into_iter()
            .map(|(name, value)| [name, value].join("=".as_ref() as &std::ffi::OsStr))
            .collect();
        let main = Program {
            path,
            arguments,
            environment,
            folder,
            streams,
        };
        let shell = |script: &Option<String>| Program {
            path: "/bin/sh".into(),
            arguments: ["sh", "-c", script.as_deref().unwrap_or_default()]
                .map(OsString::from)
                .into(),
            ..main.clone()
        };
        Ok([shell(&self.setup), main.clone(), shell(&self.check)])
    }

    /// Runs the set-up, which must succeed.
    pub fn prepare(
        &self,
        supervisor: &mut Supervisor,
        server: &mut W::Server,
        limits: &Limits,
    ) -> Result<()> {
        let problem = match self
            .setup
            .as_ref()
            .map(|_| self.run(Part::Setup, supervisor, server, limits))
            .transpose()?
        {
            Some(Ok(status)) if !status.success() => format!("failed with {status}"),
            Some(Err(stop)) => stop.to_string(),
            _ => return Ok(()),
        };
        let said = String::from_iter(
            limits
                .captures
                .iter()
                .map(|output| String::from_utf8_lossy(&output.tail(2000)).into_owned()),
        );
        let advice = format!(
            "to see the rule behind a refusal, give it to `{} run --trace`",
            W::Suite::NAME
        );
        Err(Error::new(
            format!("--setup {problem}; {advice}\n{said}").trim_end(),
        ))
    }

    pub fn run(
        &self,
        part: Part,
        supervisor: &mut Supervisor,
        server: &mut W::Server,
        limits: &Limits,
    ) -> Result<Result<ExitStatus, Stop>> {
        self.run_from(
            Start::Beginning(part),
            supervisor,
            server,
            limits,
            |_, _| None,
        )
    }

    /// `after_event` comes before the limits are looked at.
    pub fn run_from(
        &self,
        start: Start,
        supervisor: &mut Supervisor,
        server: &mut W::Server,
        limits: &Limits,
        mut after_event: impl FnMut(&mut Supervisor, &mut W::Server) -> Option<Stop>,
    ) -> Result<Result<ExitStatus, Stop>> {
        let mut watch = Watch::<W>::start(limits, supervisor, server);
        let limit = |supervisor: &mut Supervisor, server: &mut W::Server| {
            after_event(supervisor, server).or_else(|| watch.look(supervisor, server))
        };
        let (part, ending) = match start {
            Start::Beginning(part) => {
                self.surroundings.begin(server, part);
                (
                    part,
                    supervisor.run(part as u8, server, limits.timeout / 2, limit),
                )
            }
            Start::Snapshot => (Part::Main, supervisor.go_on(server, limit)),
        };
        match ending.map_err(Error::not_ready_because)? {
            Ending::Exited(_) if limits.is_flooded() => Ok(Err(Stop::Flood)),
            Ending::Exited(status) => Ok(Ok(status)),
            Ending::Stopped(stop) => Ok(Err(stop)),
            Ending::Deadlock(waits) => Ok(Err(Stop::Deadlock(waits))),
            Ending::TooManyTasks => Ok(Err(Stop::TooManyTasks)),
            Ending::NotStarted(errno) => {
                let name = if part == Part::Main {
                    self.command[0].os_string()
                } else {
                    "/bin/sh".into()
                };
                let place = self
                    .folder
                    .as_ref()
                    .map(|folder| format!(" in {}", folder.path().display()))
                    .unwrap_or_default();
                let (why, advice) = (
                    std::io::Error::from_raw_os_error(errno),
                    "check its path, its mode and its interpreter",
                );
                Err(Error::cannot_start(format!(
                    "cannot run `{}`{place}: {why}; {advice}",
                    name.display()
                )))
            }
        }
    }
}
