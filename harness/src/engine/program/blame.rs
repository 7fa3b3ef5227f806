//! The code that has made a call, for a suite that has the stack of each.

use std::collections::BTreeSet;
use std::sync::Arc;

use understudy_sim::process::stack::Stack;

use super::backtrace::{self, Backtrace};
use super::symbols::{self, Frame};
use crate::report::SourceLine;

/// What is below the first frame in one of these is the interpreter's own.
const INTERPRETERS: [&str; 2] = ["python", "libpython"];
/// They only carry a call from Python to C.
const BRIDGES: [&str; 3] = ["libffi", "_ctypes.", "_cffi_backend."];
const NAME_LEN_MAX: usize = 100;

/// A stack, with what happens there.
#[derive(Clone)]
pub struct Trace {
    pub title: String,
    pub stack: Arc<Stack>,
}

impl Trace {
    pub fn backtrace(&self) -> Backtrace {
        let frames = frames(&self.stack);
        let title = match frames.first().filter(|frame| !frame.module.is_empty()) {
            Some(frame) => format!("{}, in {}", self.title, frame.module),
            None => self.title.clone(),
        };
        Backtrace::whole(title, frames)
    }
}

/// One of the templates by which C++ calls CUDA's runtime.
fn is_overload(frame: &Frame) -> bool {
    frame
        .source
        .as_ref()
        .is_some_and(|source| source.file.ends_with("/cuda_runtime.h"))
        || frame
            .function
            .as_ref()
            .is_some_and(|function| function.starts_with("cudaError cuda"))
}

/// Without the types of a C++ function's parameters, which can fill several lines.
fn name_len(function: &str) -> usize {
    let Some(rest) = function.trim_end_matches(" const").strip_suffix(')') else {
        return function.len();
    };
    let mut depth = 0;
    for (index, character) in rest.char_indices().rev() {
        match character {
            ')' => depth += 1,
            '(' if depth == 0 => return index,
            '(' => depth -= 1,
            _ => {}
        }
    }
    function.len()
}

/// A long name without its templates' arguments.
fn abridged(function: &str) -> String {
    let name = &function[..name_len(function)];
    if name.len() <= NAME_LEN_MAX {
        return name.into();
    }
    let mut short = String::new();
    let mut depth = 0;
    for character in name.chars() {
        match (character, depth) {
            ('<', 0) => {
                short += "<…>";
                depth = 1;
            }
            ('<', _) => depth += 1,
            ('>', 1..) => depth -= 1,
            (_, 0) => short.push(character),
            _ => {}
        }
    }
    short
}

fn frames(stack: &Stack) -> Vec<Frame> {
    let mut native = stack.native.clone();
    if !stack.python.is_empty() {
        let is_in = |names: &[&str], code: &_| {
            names
                .iter()
                .any(|name| symbols::module_name(code).starts_with(name))
        };
        if let Some(interpreter) = native.iter().position(|code| is_in(&INTERPRETERS, code)) {
            native.truncate(interpreter);
        }
        native.retain(|code| !is_in(&BRIDGES, code));
    }
    let mut frames = backtrace::without_start_up(symbols::frames(&native));
    frames.retain(|frame| !is_overload(frame));
    for function in frames
        .iter_mut()
        .filter_map(|frame| frame.function.as_mut())
    {
        *function = abridged(function);
    }
    // Those of a stripped library are all alike.
    frames.dedup_by(|next, kept| next.function.is_none() && next == kept);
    frames.extend(stack.python.iter().map(|frame| Frame {
        function: Some(frame.function.clone()),
        source: Some(SourceLine::new(without_kit(&frame.file), frame.line)),
        module: String::new(),
    }));
    frames
}

/// The device array lies in another temporary folder in each run.
fn without_kit(file: &str) -> &str {
    file.find("/understudy_array/")
        .map_or(file, |start| &file[start + 1..])
}

/// Who has made a call.
#[derive(Clone, Default)]
pub struct Blame {
    /// Tells it from other calls in this build.
    pub line: String,
    /// The same in terms that outlast a rebuild.
    pub function: String,
    /// The libraries, the functions, the source files and the lines of its backtrace.
    pub names: BTreeSet<String>,
}

impl Blame {
    /// The innermost native frame has made it, on behalf of the innermost of Python's.
    pub fn of(stack: &Stack) -> Self {
        let frames = frames(stack);
        let native = frames.iter().find(|frame| !frame.module.is_empty());
        let python = frames.iter().find(|frame| frame.module.is_empty());
        let mut lines = Vec::new();
        let mut functions = Vec::new();
        for frame in native.into_iter().chain(python) {
            let library = frame.module.split('.').next().unwrap_or_default();
            let function = frame.function.as_deref().unwrap_or(library);
            functions.push(function);
            lines.push(
                frame
                    .source
                    .as_ref()
                    .map_or(function.into(), SourceLine::to_string),
            );
        }
        let mut names = BTreeSet::new();
        for frame in &frames {
            names.insert(frame.module.clone());
            names.extend(frame.function.clone());
            if let Some(source) = &frame.source {
                names.extend([source.file.clone(), source.to_string()]);
            }
        }
        names.remove("");
        Self {
            line: lines.join(" for "),
            function: functions.join(" for "),
            names,
        }
    }

    pub fn names(&self) -> Vec<&str> {
        self.names.iter().map(String::as_str).collect()
    }
}
