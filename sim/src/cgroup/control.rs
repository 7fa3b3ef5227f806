//! How a test sets counters and has processes killed for want of memory.

use std::path::{Path, PathBuf};

use understudy_model::cgroup::{Cgroupfs, Errno, INIT, MOUNT_POINT, Refusal, TaskState};

use super::files::Role;
use super::server::Server;
use crate::process::{Call, Halt, Handled, Service, Verdict};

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

impl Server {
    pub(super) fn open_control(&mut self, call: &mut Call, flags: i32) -> Handled {
        self.install_other(call, Role::Control, flags)
    }

    /// `set FILE[:KEY]=VALUE`, `oom-kill CGROUP|PID` or `note TEXT`.
    pub(super) fn obey_line(&mut self, call: &Call, bytes: &[u8]) -> Handled {
        self.enter(call)?;
        for line in String::from_utf8_lossy(bytes)
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
        {
            let instruction = match line.split_once(' ') {
                Some(("note", text)) => {
                    self.tree.note(text);
                    continue;
                }
                Some(("set", rest)) => Instruction::setting(rest),
                Some(("oom-kill", victim)) => Ok(Instruction::OomKill(victim.trim().into())),
                _ => Err(
                    "a line is `set FILE[:KEY]=VALUE`, `oom-kill CGROUP|PID` or `note TEXT`".into(),
                ),
            };
            let outcome = instruction.and_then(|one| {
                self.tree
                    .as_root(|fs| one.carry_out(fs))
                    .ok_or_else(|| one.why_not())?
                    .map_err(|refusal| refusal.reason.into())
            });
            if let Err(why) = outcome {
                self.complain(format!("`{}`: {why}", line.escape_debug()));
                return Err(Halt::Errno(libc::EINVAL));
            }
        }
        Ok(Verdict::Return(bytes.len() as i64))
    }

    /// Carries out those of the test's instructions that have become possible.
    pub(super) fn follow_instructions(&mut self) {
        for instruction in std::mem::take(&mut self.instructions) {
            match self.tree.as_root(|fs| instruction.carry_out(fs)) {
                None => self.instructions.push(instruction),
                Some(result) => {
                    _ = result.map_err(|refusal| {
                        self.complain(format!("{instruction} fails: {}", refusal.reason))
                    })
                }
            }
        }
    }
}
