//! Where in a program's source a finding's calls are made.

use std::fmt;
use std::path::Path;
use std::sync::LazyLock;

use regex_lite::Regex;
use understudy_model::machine::scheduler::Replay;
use understudy_model::machine::{Choice, Chooser};
use understudy_sim::process::{Occasion, Question, StackCopy};

use super::runner::Runner;
use super::schedule::location;
use super::symbols::{self, Frame};
use super::{Schedule, Surroundings};
use crate::engine::threads::on_own_thread;
use crate::error::Result;
use crate::report::{Node, Picture, SourceLine};

const FRAMES_SHOWN_MAX: usize = 12;
/// Whatever calls one of these is a runtime's way to start a program or a thread.
const ENTRY_POINTS: [&str; 2] = ["main", "main.main"];
const START_UP: [&str; 5] = [
    "_start",
    "runtime.goexit",
    "std::sys::backtrace::__rust_begin_short_backtrace",
    "__libc_start",
    "start_thread",
];
/// Compilers keep their own libraries' source below one of these.
const STANDARD_FOLDERS: [&str; 6] = [
    "/usr/include/",
    "/usr/lib/",
    "/usr/local/go/",
    "/lib/python3",
    "/rustc/",
    "/.rustup/",
];
/// The same for package managers.
const PACKAGE_FOLDERS: [&str; 5] = [
    "/.cargo/",
    "/site-packages/",
    "/dist-packages/",
    "/go/pkg/mod/",
    "/usr/share/",
];

pub struct Backtrace {
    title: String,
    frames: Vec<Frame>,
    /// Whether its first frames are shown whoever has written them, since they say which library has made a call.
    is_whole: bool,
}

impl Backtrace {
    pub fn whole(title: String, frames: Vec<Frame>) -> Self {
        Self {
            title,
            frames,
            is_whole: true,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    /// Each row has a place and a function.
    fn rows(&self) -> Vec<[String; 2]> {
        let row = |frame: &Frame| {
            let place = frame
                .source
                .as_ref()
                .map_or(frame.module.clone(), SourceLine::to_string);
            [place, frame.function.clone().unwrap_or_default()]
        };
        let more = |count: usize| [format!("and {count} more"), String::new()];
        let mut rows = Vec::new();
        let mut rest = worth_showing(&self.frames);
        if self.is_whole {
            let is_own = |frame: &Frame| frame.source.as_ref().is_some_and(is_users);
            let first = self.frames.iter().position(is_own).unwrap_or(0);
            let end = self
                .frames
                .iter()
                .rposition(is_own)
                .map_or(self.frames.len(), |last| last + 1);
            rest = &self.frames[..end];
            if first > FRAMES_SHOWN_MAX / 2 + 1 {
                rows.extend(rest[..FRAMES_SHOWN_MAX / 2].iter().map(row));
                rows.push(more(first - FRAMES_SHOWN_MAX / 2));
                rest = &rest[first..];
            }
        }
        let room = FRAMES_SHOWN_MAX - rows.len();
        rows.extend(rest.iter().take(room).map(row));
        if rest.len() > room {
            rows.push(more(rest.len() - room));
        }
        rows
    }
}

impl fmt::Display for Backtrace {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "  {}:", self.title)?;
        for [place, function] in self.rows() {
            write!(out, "\n    {}", format!("{place}  {function}").trim_end())?;
        }
        Ok(())
    }
}

/// Makes the backtraces of one job's findings.
pub struct Tracer<'a, W> {
    schedule: &'a Schedule<W>,
}

impl<'a, W: Surroundings> Tracer<'a, W> {
    pub fn new(schedule: &'a Schedule<W>) -> Self {
        Self { schedule }
    }

    /// For the copies from a run with these faults.
    pub fn backtraces(&self, faults: &[Choice], copies: &[StackCopy]) -> Result<Vec<Backtrace>> {
        let mut all: Vec<Backtrace> = Vec::new();
        let mut traced: Vec<&StackCopy> = Vec::new();
        for copy in copies {
            let is_same = |other: &&StackCopy| {
                (&other.task, &other.native, &other.questions)
                    == (&copy.task, &copy.native, &copy.questions)
            };
            if copy.occasion == Occasion::FailedCall && traced.iter().any(is_same) {
                continue;
            }
            traced.push(copy);
            let frames = self.frames(faults, copy)?;
            let title = match copy.occasion {
                Occasion::Fault(index) => {
                    format!("{}, in {}", location(&faults[index..=index]), copy.task)
                }
                Occasion::FailedCall if all.iter().any(|other| other.frames == frames) => continue,
                Occasion::FailedCall => format!("the last call that fails, in {}", copy.task),
                Occasion::Crash => format!("the signal that kills {}", copy.task),
                Occasion::Deadlock => format!("where {} waits", copy.task),
            };
            if !frames.is_empty() {
                all.push(Backtrace {
                    title,
                    frames,
                    is_whole: false,
                });
            }
        }
        Ok(all)
    }

    fn frames(&self, faults: &[Choice], copy: &StackCopy) -> Result<Vec<Frame>> {
        let is_interpreter = copy
            .questions
            .first()
            .is_some_and(|first| !matches!(first, Question::ShellCommand(..)));
        let mut frames = if is_interpreter {
            Vec::new()
        } else {
            own_frames(symbols::frames(&copy.native))
        };
        for question in &copy.questions {
            let said = self.ask(faults, question)?;
            match question {
                Question::Python(..) => frames.extend(python_frames(&said)),
                Question::ShellBuiltin(..) => frames.extend(self.shell_frame(&said, None)),
                Question::ShellCommand(..) => frames.extend(
                    self.shell_frame(&said, copy.command.first().filter(|_| frames.is_empty())),
                ),
            }
        }
        Ok(frames)
    }

    fn ask(&self, faults: &[Choice], question: &Question) -> Result<String> {
        let mut schedule = self.schedule.clone();
        if matches!(question, Question::Python(..)) {
            let [name, value] =
                ["PYTHONFAULTHANDLER", "1"].map(|word| std::ffi::OsString::from(word).into());
            schedule.job.environment.push((name, Some(value)));
        }
        on_own_thread(|| {
            Runner::start(&schedule)?
                .ask(Chooser::new(Replay::new(faults.to_vec())), question.clone())
        })
    }

    /// From `SCRIPT: 3: …`, as dash has it, or from `SCRIPT: line 3: …`. A command that was given with `-c` has no file.
    fn shell_frame(&self, said: &str, program: Option<&String>) -> Option<Frame> {
        static MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^(.+?): (?:line )?(\d+): ").expect("it is a valid pattern")
        });
        let (_, [script, line]) = MESSAGE.captures(said)?.extract();
        let path = self
            .schedule
            .job
            .folder
            .as_ref()
            .map_or(script.into(), |folder| folder.path().join(script));
        let is_script = std::fs::read_to_string(&path).is_ok();
        is_script.then_some(Frame {
            function: program.cloned(),
            source: Some(SourceLine::new(path, line.parse().ok()?)),
            module: String::new(),
        })
    }
}

fn own_frames(mut frames: Vec<Frame>) -> Vec<Frame> {
    frames.retain(|frame| frame.function.is_some() || frame.source.is_some());
    without_start_up(frames)
}

pub fn without_start_up(mut frames: Vec<Frame>) -> Vec<Frame> {
    let name = |frame: &Frame| frame.function.clone().unwrap_or_default();
    if let Some(start) = frames
        .iter()
        .position(|frame| START_UP.iter().any(|start| name(frame).starts_with(start)))
    {
        frames.truncate(start);
    }
    if let Some(entry) = frames
        .iter()
        .position(|frame| ENTRY_POINTS.contains(&name(frame).as_str()))
    {
        frames.truncate(entry + 1);
    }
    frames
}

/// From what `faulthandler` prints for the thread that has got the signal.
fn python_frames(said: &str) -> Vec<Frame> {
    static FRAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^  File "(.*)", line (\d+) in (.*)$"#).expect("it is a valid pattern")
    });
    let lines = said
        .lines()
        .skip_while(|line| !line.starts_with("Current thread"))
        .skip(1);
    let frame = |line: &str| {
        let (_, [file, line, function]) = FRAME.captures(line)?.extract();
        Some(Frame {
            function: Some(function.into()),
            source: Some(SourceLine::new(file, line.parse().ok()?)),
            module: String::new(),
        })
    };
    lines.map_while(frame).collect()
}

fn is_below(source: &SourceLine, folders: &[&str]) -> bool {
    folders.iter().any(|folder| source.file.contains(folder))
}

fn is_standard(source: &SourceLine) -> bool {
    is_below(source, &STANDARD_FOLDERS) && !source.file.contains("-packages/")
}

fn is_users(source: &SourceLine) -> bool {
    Path::new(&source.file).is_file() && !is_standard(source) && !is_below(source, &PACKAGE_FOLDERS)
}

/// The line that a finding is about: the innermost of the user's own, in the first backtrace that has one.
pub fn principal_line(backtraces: &[Backtrace]) -> Option<SourceLine> {
    let sources = || {
        backtraces
            .iter()
            .flat_map(|backtrace| &backtrace.frames)
            .filter_map(|frame| frame.source.as_ref())
    };
    let is_in_project =
        |source: &&SourceLine| is_users(source) && Path::new(&source.file).is_relative();
    sources()
        .find(is_in_project)
        .or_else(|| sources().find(|source| is_users(source)))
        .or_else(|| sources().next())
        .cloned()
}

/// A standard library may have many layers on either side of the user's code.
fn worth_showing(frames: &[Frame]) -> &[Frame] {
    let is_own = |frame: &Frame| {
        frame
            .source
            .as_ref()
            .is_some_and(|source| !is_standard(source))
    };
    match (
        frames.iter().position(is_own),
        frames.iter().rposition(is_own),
    ) {
        (Some(first), Some(last)) => &frames[first.saturating_sub(1)..=last],
        _ => frames,
    }
}

pub fn picture(backtraces: &[Backtrace]) -> Option<Picture> {
    let mut nodes = Vec::new();
    for backtrace in backtraces {
        nodes.push(Node {
            depth: 0,
            text: format!("{}:", backtrace.title),
            note: String::new(),
        });
        let rows = backtrace.rows().into_iter();
        nodes.extend(rows.map(|[text, note]| Node {
            depth: 1,
            text,
            note,
        }));
    }
    if nodes.is_empty() {
        return None;
    }
    Some(Picture::Tree { nodes })
}
