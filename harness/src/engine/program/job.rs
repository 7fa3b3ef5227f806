//! A command, with the world that it runs in, and the running of it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use understudy_sim::process::{Ending, Program, Supervisor, TASKS_MAX};

use super::{Capture, Surroundings};
use crate::engine::{Suite, interrupt};
use crate::error::{Error, Result};

/// The most bytes that are captured from a program.
pub const OUTPUT_LEN_MAX: u64 = 64 << 20;
/// How long a program has to end by itself after Ctrl-C.
const GRACE: Duration = Duration::from_secs(1);

/// The programs of a run, in the order in which the simulator has them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Setup,
    Main,
    Check,
}

/// A word of a command. In JSON it is a string, or else a list of bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Word {
    Text(String),
    Bytes(Vec<u8>),
}

impl From<OsString> for Word {
    fn from(word: OsString) -> Self {
        word.into_string()
            .map_or_else(|word| Self::Bytes(word.into_encoded_bytes()), Self::Text)
    }
}

impl Word {
    pub fn os_string(&self) -> OsString {
        match self {
            Self::Text(text) => text.into(),
            Self::Bytes(bytes) => std::os::unix::ffi::OsStringExt::from_vec(bytes.clone()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job<W> {
    pub command: Vec<Word>,
    pub setup: Option<String>,
    pub check: Option<String>,
    #[serde(flatten)]
    pub surroundings: W,
    pub folder: Option<PathBuf>,
    /// Changes to the caller's. No value means that the variable is removed.
    pub environment: Vec<(Word, Option<Word>)>,
}

/// Why a program was stopped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stop {
    Timeout(Duration),
    /// It would go on for ever, by this sign.
    Endless(String),
    Flood,
    TooManyTasks,
    Interrupted(i32),
}

impl std::fmt::Display for Stop {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Timeout(limit) => {
                write!(
                    formatter,
                    "has not ended within the timeout of {}",
                    humantime::format_duration(*limit)
                )
            }
            Self::Endless(sign) => write!(formatter, "has not ended in {sign}"),
            Self::Flood => write!(
                formatter,
                "has written more than the limit of {} MiB",
                OUTPUT_LEN_MAX >> 20
            ),
            Self::TooManyTasks => write!(
                formatter,
                "has reached the limit of {TASKS_MAX} processes and threads"
            ),
            Self::Interrupted(signal) => write!(formatter, "was interrupted by signal {signal}"),
        }
    }
}

pub struct Limits<'a> {
    pub timeout: Duration,
    pub captures: &'a [&'a Capture],
    /// Under virtual time: the most of it, and the most calls.
    pub endless: Option<(Duration, u64)>,
}

impl Limits<'_> {
    fn is_flooded(&self) -> bool {
        self.captures
            .iter()
            .map(|capture| capture.len())
            .sum::<u64>()
            > OUTPUT_LEN_MAX
    }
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
        let arguments = Vec::from_iter(self.command.iter().map(Word::os_string));
        let name = arguments
            .first()
            .ok_or_else(|| Error::new("there is no command to run"))?;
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
                self.folder.as_deref().unwrap_or(".".as_ref()),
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
            folder: self.folder.clone(),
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
        self.surroundings.begin(server, part);
        let (started, virtual_start, first_call) =
            (Instant::now(), supervisor.now(), W::suspect_calls(server));
        let (mut interrupted, mut measured) = (None, started);
        let ending = supervisor.run(part as usize, server, |supervisor, server| {
            let now = Instant::now();
            if let Some(signal) = interrupt::received() {
                let since = *interrupted.get_or_insert_with(|| {
                    supervisor.signal(signal);
                    now
                });
                return (now - since > GRACE || limits.endless.is_some())
                    .then_some(Stop::Interrupted(signal));
            }
            if now - measured > Duration::from_millis(5) {
                measured = now;
                if limits.is_flooded() {
                    return Some(Stop::Flood);
                }
            }
            match limits.endless {
                Some((time, _)) if supervisor.now() - virtual_start > time => Some(Stop::Endless(
                    format!("{} hours of virtual time", time.as_secs() / 3600),
                )),
                Some((_, calls)) if W::suspect_calls(server) - first_call > calls => {
                    Some(Stop::Endless(format!("{calls} calls on {}", W::CALLEE)))
                }
                _ => (now - started > limits.timeout).then_some(Stop::Timeout(limits.timeout)),
            }
        });
        match ending.map_err(Error::not_ready)? {
            Ending::Exited(_) if limits.is_flooded() => Ok(Err(Stop::Flood)),
            Ending::Exited(status) => Ok(Ok(status)),
            Ending::Stopped(stop) => Ok(Err(stop)),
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
                    .map(|folder| format!(" in {}", folder.display()))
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
