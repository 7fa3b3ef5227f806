//! Follows an x86-64 program on the host's own CPU and kernel.
//!
//! Every watched function starts with a breakpoint. A thread that hits one is followed from instruction to instruction,
//! and each place that it could have gone to instead gets a breakpoint in its turn. An instruction that has been
//! judged a few times loses its own, so code that is hot soon runs free.

mod advance;
mod copies;
mod coverage;
mod cpu;
mod files;
mod frontier;
mod instruction;
mod mapping;
mod pursuit;
mod recovery;
mod regions;
mod signals;
mod space;
mod stretch;
mod text;
mod threads;
mod view;

use std::io;
use std::ops::ControlFlow::Break;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;

use understudy_model::cpu::Span;

use super::{Guide, Trace};
use crate::cpu::linux::{Ending, Finished, Launch};
use crate::process::Program;
use crate::process::debugger::Debugger;
use coverage::Coverage;
use frontier::Frontier;
use pursuit::{Context, Stop};
use threads::Threads;

/// Why there is no trace.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The kernel does not execute the program.
    #[error("it cannot be executed: {0}")]
    NotStarted(io::Error),
    /// The host does not let it be followed, or cannot guard its cgroups.
    #[error(transparent)]
    Host(#[from] io::Error),
}

fn command(launch: &Launch) -> io::Result<Program> {
    let mut arguments = vec![launch.program.clone().into_os_string()];
    arguments.extend(launch.arguments.iter().map(Into::into));
    let output = Arc::new(io::stderr().as_fd().try_clone_to_owned()?);
    Ok(Program {
        path: launch.program.clone(),
        arguments,
        environment: launch.environment.iter().map(Into::into).collect(),
        folder: Some(launch.folder.clone()),
        streams: [None, Some(output), None],
    })
}

/// Runs a program until its first process ends, with its output on standard error. It has no sysroot and no budget.
///
/// The calling thread must have no other children.
pub fn trace(launch: &Launch, guide: &mut impl Guide) -> Result<Trace, Error> {
    let (debugger, first) = Debugger::start(command(launch)?)?;
    let mut context = Context {
        debugger,
        coverage: Coverage::new(),
        frontier: Frontier::default(),
        guide,
    };
    let mut threads = Threads::new(first, &launch.program);
    let ending = loop {
        if let Some(status) = threads.status {
            break match (status.code(), status.signal()) {
                (Some(errno), _) if !threads.has_executed => {
                    return Err(Error::NotStarted(io::Error::from_raw_os_error(errno)));
                }
                (Some(code), _) => Ending::Exited(code as u8),
                (None, signal) => Ending::Signalled(signal.unwrap_or(0)),
            };
        }
        if context.guide.wants_to_stop() {
            break Ending::Stopped;
        }
        let Some((tracee, event)) = context.debugger.next_event()? else {
            continue;
        };
        match threads.hear(tracee, event, &mut context) {
            Break(Stop::Asked) => break Ending::Stopped,
            Break(Stop::Failed(error)) => return Err(error.into()),
            _ => {}
        }
    };
    let mut notes = Vec::from_iter(threads.notes);
    for what in &context.debugger.refused {
        notes.push(format!(
            "{what} was refused, to keep the program from the real cgroups"
        ));
    }
    if matches!(ending, Ending::Exited(_)) && context.debugger.has_threads() {
        notes.push("the processes that outlived the program's first were killed".into());
    }
    let Coverage { files, sites, .. } = context.coverage;
    let is_entry = |site: &super::Site| Some(site.span.address) == files.entry;
    let finished = Finished {
        ending,
        last: Span::new(threads.last_signal_at, 0),
        has_started: sites.iter().any(is_entry) || files.entry.is_none() || threads.has_left_code,
        notes,
        hidden_features: Vec::new(),
    };
    Ok(Trace {
        finished,
        sites,
        last: None,
        unreturned: Default::default(),
    })
}
