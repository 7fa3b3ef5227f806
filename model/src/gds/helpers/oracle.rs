//! What each task allows as an answer.

use sha2::{Digest, Sha256};

use super::super::codes::{CUDA, CUFILE, POSIX, cufile};
use super::super::rules::{HIDDEN_FAILURE, LEAK, OUT_OF_RANGE, SPURIOUS_FAILURE, WRONG_RESULT};
use super::{Answer, Crypto, DeviceDigest, FileDigest, ReadFault, Release, Task, Value, contents};
use crate::Violation;

crate::names! {
    /// Why a helper may, or must, fail.
    pub enum Obstacle {
        /// The range lies outside the file or the buffer.
        NoSuchRange = "no-such-range",
        /// The library for digests cannot be used.
        Library = "library",
        /// The range has no byte.
        Empty = "empty",
        /// The file is shorter than it says.
        Truncated = "truncated",
        /// A read fails.
        ReadError = "read-error",
        /// A copy from the device fails.
        Copy = "copy",
        /// The descriptor is closed.
        Descriptor = "descriptor",
        /// The call that is checked has failed.
        Call = "call",
    }
}

/// What tells apart the bugs behind one rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// In the task of this name.
    In(&'static str),
    /// The same, which gives a result in spite of this.
    Hides(&'static str, Obstacle),
    /// A library stays loaded.
    Library,
}

impl std::fmt::Display for Cause {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::In(task) => out.write_str(task),
            Self::Hides(task, obstacle) => write!(out, "{task}: {obstacle}"),
            Self::Library => out.write_str("library"),
        }
    }
}

/// What is right for a task.
pub struct Expected {
    /// The right result, if there is one.
    pub value: Option<Value>,
    /// Why a helper may, or must, fail.
    pub obstacle: Option<Obstacle>,
}

/// `obstacle` is for a fault that lies inside the range.
fn digest(
    range: Option<(u64, u64)>,
    obstacle: impl Fn(u64, u64) -> Option<Obstacle>,
    crypto: &Crypto,
) -> Expected {
    let Some((start, end)) = range else {
        return Expected {
            value: None,
            obstacle: Some(Obstacle::NoSuchRange),
        };
    };
    let mut bytes = vec![0; (end - start) as usize];
    contents(start, &mut bytes);
    let is_usable = crypto.library.release != Release::Absent && crypto.library.fault.is_none();
    Expected {
        value: Some(Value::Text(format!("{:x}", Sha256::digest(bytes)))),
        obstacle: obstacle(start, end)
            .or((!is_usable).then_some(Obstacle::Library))
            .or((start == end).then_some(Obstacle::Empty)),
    }
}

fn range(len: u64, start: u64, bytes: u64) -> Option<(u64, u64)> {
    let end = if bytes == 0 {
        Some(len)
    } else {
        start.checked_add(bytes)
    };
    end.filter(|end| start <= *end && *end <= len)
        .map(|end| (start, end))
}

fn named(code: i32) -> Option<&'static (i32, &'static str, &'static str)> {
    CUFILE.iter().chain(POSIX).find(|row| row.0 == code)
}

fn error_of(result: i64, errno: i32) -> i32 {
    if result == -1 {
        errno
    } else {
        result.unsigned_abs() as i32
    }
}

/// A description's is only one of the right ones, and offsets have none.
pub fn expected(task: &Task) -> Expected {
    let text = |text: Option<&str>| Expected {
        value: text.map(|text| Value::Text(text.into())),
        obstacle: None,
    };
    match *task {
        Task::FileDigest(FileDigest {
            len,
            bytes,
            fault,
            ref crypto,
        }) => {
            let obstacle = |_, end| match fault {
                Some(ReadFault::Truncated(at)) if at < end => Some(Obstacle::Truncated),
                // Wherever it is, since a helper may read ahead.
                Some(ReadFault::Error(_)) => Some(Obstacle::ReadError),
                _ => None,
            };
            digest(len.and_then(|len| range(len, 0, bytes)), obstacle, crypto)
        }
        Task::DeviceDigest(DeviceDigest {
            len,
            offset,
            bytes,
            failing_byte,
            ref crypto,
        }) => {
            let obstacle = |start, end| {
                failing_byte
                    .filter(|byte| (start..end).contains(byte))
                    .map(|_| Obstacle::Copy)
            };
            digest(range(len, offset, bytes), obstacle, crypto)
        }
        Task::PrintDigest(ref digest) => text(Some(&String::from_iter(
            digest.iter().map(|byte| format!("{byte:02x}")),
        ))),
        Task::FileSize(len) => Expected {
            value: len.map(Value::Number),
            obstacle: len.is_none().then_some(Obstacle::Descriptor),
        },
        Task::RandomOffsets(_) => text(None),
        Task::DescribeResult { result, errno } => {
            text(named(error_of(result, errno)).map(|row| row.2))
        }
        Task::DescribeStatus { code, .. } => text(named(code).map(|row| row.2)),
        Task::DescribeCuda { code, driver } => text(
            CUDA.iter()
                .find(|row| row.0 == code)
                .map(|row| if driver { row.2 } else { row.1 }),
        ),
        Task::CheckCall { code: 0, .. } => Expected {
            value: Some(Value::Number(0)),
            obstacle: None,
        },
        Task::CheckCall { .. } => Expected {
            value: None,
            obstacle: Some(Obstacle::Call),
        },
    }
}

/// Whether a text has one of these phrases, or the number without calling it unknown.
fn mentions(text: &str, code: i32, phrases: &[&str]) -> bool {
    let text = text.to_lowercase();
    let has_number = text
        .split(|c: char| !c.is_ascii_digit())
        .any(|word| word.parse() == Ok(code));
    phrases
        .iter()
        .any(|phrase| !phrase.is_empty() && text.contains(&phrase.to_lowercase()))
        || (has_number && !text.contains("unknown"))
}

fn is_right(task: &Task, expected: &Expected, given: &Value) -> bool {
    let names_file_error =
        |text, code| named(code).is_some_and(|row| mentions(text, code, &[row.1, row.2]));
    let names_cuda = |text, code| {
        CUDA.iter()
            .any(|row| row.0 == code && mentions(text, code, &[row.1, row.2, row.3]))
    };
    match (task, given, &expected.value) {
        (Task::RandomOffsets(_), Value::Number(_), _) => true,
        (Task::DescribeResult { result, errno }, Value::Text(text), _) => {
            names_file_error(text, error_of(*result, *errno))
        }
        (Task::DescribeStatus { code, cuda }, Value::Text(text), _) => {
            names_file_error(text, *code)
                && (*code != cufile::CUDA_ERROR || names_cuda(text, *cuda))
        }
        (Task::DescribeCuda { code, .. }, Value::Text(text), _) => names_cuda(text, *code),
        (_, Value::Text(given), Some(Value::Text(right))) => {
            given.trim().eq_ignore_ascii_case(right)
        }
        (_, given, right) => Some(given) == right.as_ref(),
    }
}

/// A right result is right whatever the faults were.
pub fn judge(task: &Task, answer: &Answer) -> Vec<Violation<Cause>> {
    let (expected, name) = (expected(task), task.name());
    let of_value = match (&answer.value, expected.obstacle, task) {
        _ if answer.reads_outside => Some(OUT_OF_RANGE.broken(Cause::In(name))),
        (Some(Value::Number(largest)), _, Task::RandomOffsets(len)) if largest >= len => {
            Some(OUT_OF_RANGE.broken(Cause::In(name)))
        }
        (Some(given), ..) if is_right(task, &expected, given) => None,
        (Some(_), None | Some(Obstacle::Empty), _) => Some(WRONG_RESULT.broken(Cause::In(name))),
        (Some(_), Some(obstacle), _) => Some(HIDDEN_FAILURE.broken(Cause::Hides(name, obstacle))),
        (None, None, _) => Some(SPURIOUS_FAILURE.broken(Cause::In(name))),
        (None, Some(_), _) => None,
    };
    of_value
        .into_iter()
        .chain((answer.libraries_open > 0).then(|| LEAK.broken(Cause::Library)))
        .collect()
}
