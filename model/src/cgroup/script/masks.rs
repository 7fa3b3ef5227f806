//! The parts of a kernel's answers that differ from one boot to the next. `docs/internals/cgroup-conformance.md`
//! lists them.

use serde::{Deserialize, Serialize};

use super::{Bytes, Op, Outcome};
use crate::cgroup::controller::Controller;
use crate::cgroup::files::{FileId, Read};
use crate::cgroup::state::{Cgroupfs, Id};

/// What is left out of a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mask {
    /// Nothing.
    None,
    /// The values of measurements. Their keys and their format stay.
    Numbers,
    /// The kernel's own threads, which show as pid 0, and perhaps the order.
    Tasks {
        /// Whether the order is left out too.
        sorted: bool,
    },
    /// The ids and the device number of a mount.
    MountNumbers,
}

impl Mask {
    pub(super) fn of(fs: &Cgroupfs, op: &Op, file: Option<(Id, FileId)>) -> Self {
        let (id, file) = match (op, file) {
            (Op::MountInfo, _) => return Self::MountNumbers,
            (Op::Read(_) | Op::ReadFrom(..), Some(file)) => file,
            _ => return Self::None,
        };
        let is_time = file.is_pressure
            || file.name.starts_with("cpu.stat")
            || file.name == "cgroup.stat.local"
            || file.controller == Some(Controller::Cpuacct);
        let is_memory_use = file.name.starts_with("memory.")
            && (file.name.ends_with("stat") || file.name.ends_with("usage_in_bytes"));
        match file.read {
            Read::List(list) if !fs.has_fixed_order(id, list) => Self::Tasks { sorted: true },
            Read::List(_) if fs[id].is_root() && fs.is_v2(id) => Self::Tasks { sorted: false },
            _ if is_time || (is_memory_use && fs[id].is_root()) => Self::Numbers,
            _ => Self::None,
        }
    }

    /// Applying it twice changes no more than applying it once.
    pub fn apply(self, outcome: Outcome) -> Outcome {
        let Outcome::Ok(Bytes(text)) = &outcome else {
            return outcome;
        };
        let lines = text.split_inclusive(|byte| *byte == b'\n');
        Outcome::Ok(Bytes(match self {
            Self::None => return outcome,
            Self::Numbers => without_numbers(text),
            Self::Tasks { sorted } => {
                let mut lines: Vec<_> = lines.filter(|line| *line != b"0\n").collect();
                if sorted {
                    lines.sort_unstable();
                }
                lines.concat()
            }
            Self::MountNumbers => lines
                .flat_map(|line| {
                    let (numbers, rest) =
                        line.split_at(line.iter().position(|byte| *byte == b'/').unwrap_or(0));
                    [&without_numbers(numbers), rest].concat()
                })
                .collect(),
        }))
    }
}

/// Digits that are part of a key, as in `avg10` and `N0`, stay.
fn without_numbers(text: &[u8]) -> Vec<u8> {
    let words = text.chunk_by(|a, b| a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric());
    words
        .flat_map(|word| {
            if word.iter().all(u8::is_ascii_digit) {
                b"#"
            } else {
                word
            }
        })
        .copied()
        .collect()
}
