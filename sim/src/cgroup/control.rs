//! How a test sets counters and has processes killed for want of memory.

use std::path::{Path, PathBuf};

use understudy_model::cgroup::system::System;
use understudy_model::cgroup::{Cgroupfs, Errno, INIT, MOUNT_POINT, Refusal, TaskState};

use understudy_model::machine::FaultSite;

use super::server::Server;
use crate::process::{Call, Halt, Handled, Verdict};

/// What a test does to the machine.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Instruction {
    /// Sets the counter with this key in a file.
    Set(PathBuf, String, u64),
    /// Kills the newest process of a cgroup, or the one with this pid.
    OomKill(PathBuf),
}

impl std::fmt::Display for Instruction {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Set(file, key, _) => {
                write!(
                    formatter,
                    "setting {}{}{key}",
                    file.display(),
                    if key.is_empty() { "" } else { ":" }
                )
            }
            Self::OomKill(victim) => write!(formatter, "the OOM kill in {}", victim.display()),
        }
    }
}

impl Instruction {
    /// From `FILE=VALUE` or `FILE:KEY=VALUE`. The value may end in `K`, `M`, `G` or `T`.
    pub fn setting(text: &str) -> Result<Self, String> {
        let (place, value) = text
            .trim()
            .rsplit_once('=')
            .ok_or("a counter is set with FILE=VALUE or FILE:KEY=VALUE")?;
        let value = parse_size::Config::new()
            .with_binary()
            .parse_size(value.trim())
            .map_err(|_| format!("`{value}` is not a number or a size"))?;
        let name_start = place.rfind('/').map_or(0, |slash| slash + 1);
        let (file, key) = place[name_start..]
            .split_once(':')
            .map_or((place, ""), |(name, key)| {
                (&place[..name_start + name.len()], key)
            });
        Ok(Self::Set(file.trim().into(), key.trim().into(), value))
    }

    /// `None` means that it cannot be done yet.
    fn carry_out(&self, fs: &mut Cgroupfs) -> Option<Result<(), Refusal>> {
        // A path may be written as in /proc/PID/cgroup.
        fn relative(path: &Path) -> &Path {
            path.strip_prefix(MOUNT_POINT)
                .or(path.strip_prefix("/"))
                .unwrap_or(path)
        }
        match self {
            Self::Set(file, key, value) => Some(fs.set_counter(relative(file), key, *value))
                .filter(|result| !result.is_err_and(|refusal| refusal.errno == Errno::ENOENT)),
            Self::OomKill(victim) => {
                let named = victim.to_str().and_then(|text| text.parse().ok());
                let is_alive = |pid: &u32| {
                    *pid != INIT
                        && matches!(
                            fs.task_state(*pid),
                            Some(TaskState::Running | TaskState::Frozen)
                        )
                };
                Some(
                    fs.oom_kill(
                        fs.members(relative(victim))
                            .into_iter()
                            .rev()
                            .chain(named)
                            .find(is_alive)?,
                    ),
                )
            }
        }
    }

    pub(super) fn why_not(&self) -> String {
        match self {
            Self::Set(file, ..) => format!("there is no {} to set", file.display()),
            Self::OomKill(victim) => format!("{} has no process to kill", victim.display()),
        }
    }
}

/// `None` means that it cannot be done yet.
fn carry_out(system: &mut System, instruction: &Instruction) -> Option<Result<(), Refusal>> {
    let outcome = system.as_root(|fs| instruction.carry_out(fs))?;
    if outcome.is_ok() && matches!(instruction, Instruction::OomKill(_)) {
        system.note_instruction(instruction.to_string());
    }
    Some(outcome)
}

fn obey_line(system: &mut System, line: &str) -> Result<(), String> {
    let instruction = match line.split_once(' ') {
        Some(("note", text)) => {
            system.note(text);
            return Ok(());
        }
        Some(("set", rest)) => Instruction::setting(rest)?,
        Some(("oom-kill", victim)) => Instruction::OomKill(victim.trim().into()),
        _ => {
            return Err(
                "a line is `set FILE[:KEY]=VALUE`, `oom-kill CGROUP|PID` or `note TEXT`".into(),
            );
        }
    };
    system.record_change_to_everything();
    let outcome = carry_out(system, &instruction).ok_or_else(|| instruction.why_not())?;
    outcome.map_err(|refusal| refusal.reason.into())
}

/// For a write to the control file.
pub fn obey_lines(server: &mut Server, call: &mut Call, bytes: &[u8]) -> Handled {
    server.enter(call, |_| FaultSite::new("write /dev/understudy", ""))?;
    for line in String::from_utf8_lossy(bytes)
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
    {
        if let Err(why) = obey_line(&mut server.system, line) {
            server
                .complaints
                .add(format!("`{}`: {why}", line.escape_debug()));
            return Err(Halt::Errno(libc::EINVAL));
        }
    }
    Ok(Verdict::Return(bytes.len() as i64))
}

/// Carries out those of the test's instructions that have become possible. Says whether there were any to try.
pub fn follow_instructions(server: &mut Server) -> bool {
    let instructions = std::mem::take(&mut server.instructions);
    let were_any = !instructions.is_empty();
    for instruction in instructions {
        match carry_out(&mut server.system, &instruction) {
            None => server.instructions.push(instruction),
            Some(Err(refusal)) => server
                .complaints
                .add(format!("{instruction} fails: {}", refusal.reason)),
            Some(Ok(())) => {}
        }
    }
    were_any
}
