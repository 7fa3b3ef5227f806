//! Finds out where in its source a task is, for the run that explains a finding.
//!
//! A compiled program's stack is unwound. An interpreter is made to say the line itself, in a run of its own: a shell names
//! the line of a command that fails, and Python prints its stack when it is aborted.

use understudy_model::machine::Lineage;

use super::tasks::Tasks;
use crate::process::arch::Registers;
use crate::process::stack::{CodeAddress, Unwinder};
use crate::process::syscall::{Direction, FileAction, Syscall};
use crate::process::tracer::Tracer;
use crate::process::{Call, Memory, Pid, ProcFs};

/// Each call that fails is copied in case it is the last, up to so many.
const FAILED_CALLS_MAX: usize = 2000;
/// A random schedule can have a thousand faults, and each copy holds a stack.
const FAULTS_MAX: usize = 16;
const WAITERS_MAX: usize = 4;
const ANSWER_LEN_MAX: usize = 16 << 10;
const SHELLS: [&str; 4] = ["bash", "dash", "sh", "busybox"];

/// Why a stack has been copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    /// The run's fault with this index has struck the task's call.
    Fault(usize),
    /// It is the last of the simulated calls that have failed.
    FailedCall,
    /// A signal kills the task.
    Crash,
    /// The task is part of a deadlock.
    Deadlock,
}

/// How to make an interpreter say where it is. A run must have the same faults as the one that this comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Question {
    /// Abort this task at its nth simulated call. That needs `PYTHONFAULTHANDLER`.
    Python(Lineage, u32),
    /// Have this shell's nth simulated call fail.
    ShellBuiltin(Lineage, u32),
    /// Have this shell fail to execute its command, after so many execs that have worked.
    ShellCommand(Lineage, u32),
}

/// A task's state at one moment.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct StackCopy {
    pub occasion: Occasion,
    /// As the timeline has it.
    pub task: String,
    /// The innermost first.
    pub native: Vec<CodeAddress>,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// The innermost interpreter first.
    pub questions: Vec<Question>,
}

/// What a witness needs to know of a task.
#[derive(Clone, Default)]
pub struct History {
    pub simulated_calls: u32,
    pub was_last_call_simulated: bool,
    execs: u32,
    /// The shell's command that it is, or descends from.
    pub origin: Option<Question>,
    is_leaving_shell: bool,
}

#[derive(Clone, Default)]
pub enum Witness {
    #[default]
    Absent,
    Copying {
        copies: Vec<StackCopy>,
        failed_calls: usize,
    },
    Asking {
        question: Question,
        asked: Option<Pid>,
        answer: Vec<u8>,
    },
}

/// What a witness wants done with a call.
pub enum Intervention {
    None,
    Fail(i32),
    Abort,
    /// It has its answer.
    EndRun,
}

fn program_name(proc_fs: &ProcFs, task: Pid) -> String {
    let path = std::fs::read_link(proc_fs.path(task, "exe")).unwrap_or_default();
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

fn is_shell(proc_fs: &ProcFs, task: Pid) -> bool {
    SHELLS.contains(&program_name(proc_fs, task).as_str())
}

impl History {
    pub fn for_child(&self) -> Self {
        Self {
            origin: self.origin.clone(),
            ..Self::default()
        }
    }

    pub fn after_exec(&mut self, lineage: &Lineage) {
        if std::mem::take(&mut self.is_leaving_shell) {
            self.origin = Some(Question::ShellCommand(lineage.clone(), self.execs));
        }
        self.execs += 1;
    }
}

impl Witness {
    pub fn is_copying(&self) -> bool {
        matches!(self, Self::Copying { .. })
    }

    /// `name` is asked for only if the copy is wanted.
    pub fn copy(
        &mut self,
        tracer: &Tracer,
        tasks: &Tasks,
        task: Pid,
        occasion: Occasion,
        name: impl FnOnce() -> String,
    ) {
        let Self::Copying {
            copies,
            failed_calls,
        } = self
        else {
            return;
        };
        if matches!(occasion, Occasion::FailedCall | Occasion::Crash) {
            copies.retain(|copy| copy.occasion != occasion);
        }
        if occasion == Occasion::FailedCall {
            *failed_calls += 1;
        }
        let is_past_limit = match occasion {
            Occasion::Fault(index) => index >= FAULTS_MAX,
            Occasion::FailedCall => *failed_calls > FAILED_CALLS_MAX,
            Occasion::Crash | Occasion::Deadlock => false,
        };
        if is_past_limit {
            return;
        }
        let waiters = copies
            .iter()
            .filter(|copy| copy.occasion == Occasion::Deadlock)
            .count();
        if waiters >= WAITERS_MAX {
            return;
        }
        if let Some(mut copy) = tasks
            .get(task)
            .and_then(|_| copy_stack(tracer, tasks, task, occasion))
        {
            copy.task = name();
            copies.push(copy);
        }
    }

    /// Before a call is made or answered.
    pub fn intervene(&mut self, call: &Call, syscall: &Syscall, tasks: &mut Tasks) -> Intervention {
        let task = &mut tasks[call.tid];
        let is_exec = matches!(syscall, Syscall::File(_, FileAction::Execute));
        if is_exec && self.is_copying() {
            task.history.is_leaving_shell = is_shell(call.proc_fs(), call.tid);
        }
        let Self::Asking {
            question,
            asked,
            answer,
        } = self
        else {
            return Intervention::None;
        };
        if *asked == Some(call.tid) {
            match syscall {
                Syscall::Transfer(transfer)
                    if transfer.fd == libc::STDERR_FILENO
                        && transfer.direction == Direction::Out =>
                {
                    for part in transfer.buffers.parts(call).unwrap_or_default() {
                        answer.extend(
                            call.read::<u8>(part.address, part.len.min(ANSWER_LEN_MAX))
                                .unwrap_or_default(),
                        );
                    }
                }
                Syscall::Signal(..) | Syscall::ExitProcess | Syscall::Birth(_) => {
                    return Intervention::EndRun;
                }
                _ => {}
            }
            let is_whole = !matches!(question, Question::Python(..)) && answer.contains(&b'\n');
            if is_whole || answer.len() > ANSWER_LEN_MAX {
                return Intervention::EndRun;
            }
        }
        let is_at = |lineage: &Lineage, nth: u32| {
            *lineage == task.lineage && call.site.is_some() && nth == task.history.simulated_calls
        };
        let intervention = match question {
            Question::Python(lineage, nth) if asked.is_none() && is_at(lineage, *nth) => {
                Intervention::Abort
            }
            Question::ShellBuiltin(lineage, nth) if asked.is_none() && is_at(lineage, *nth) => {
                Intervention::Fail(libc::EACCES)
            }
            Question::ShellCommand(lineage, execs)
                if is_exec && *lineage == task.lineage && *execs == task.history.execs =>
            {
                Intervention::Fail(libc::EACCES)
            }
            _ => return Intervention::None,
        };
        *asked = Some(call.tid);
        intervention
    }
}

fn copy_stack(tracer: &Tracer, tasks: &Tasks, task: Pid, occasion: Occasion) -> Option<StackCopy> {
    let tracee = tracer.tracee(task);
    let registers = Registers::of(tracee).ok()?;
    let native = Unwinder::new(&tracer.proc_fs, task).walk(&tracee, registers.for_unwinding());
    let words = std::fs::read(tracer.proc_fs.path(task, "cmdline")).ok()?;
    let words = words
        .strip_suffix(b"\0")
        .unwrap_or(&words)
        .split(|byte| *byte == 0);

    let own = &tasks[task];
    let mut questions = Vec::new();
    if let Some(nth) = own.simulated_call_at_hand() {
        if program_name(&tracer.proc_fs, task).starts_with("python") {
            questions.push(Question::Python(own.lineage.clone(), nth));
        } else if is_shell(&tracer.proc_fs, task) {
            questions.push(Question::ShellBuiltin(own.lineage.clone(), nth));
        }
    }
    questions.extend(own.history.origin.clone());
    Some(StackCopy {
        occasion,
        task: String::new(),
        native,
        command: words
            .map(|word| String::from_utf8_lossy(word).into_owned())
            .collect(),
        questions,
    })
}
