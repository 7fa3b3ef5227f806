use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::report::Shard;
use crate::verdict::Policy;

/// How runs are made.
#[derive(Clone)]
pub struct Settings {
    pub seed: u64,
    pub cases: Option<u64>,
    pub shard: Shard,
    pub jobs: NonZeroUsize,
    pub timeout: Duration,
    pub policy: Policy,
    pub show_progress: bool,
    /// The `understudy` command, if that is what this process is.
    pub own_program: Option<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        let jobs = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        Self {
            seed: 0,
            cases: None,
            shard: Shard::WHOLE,
            jobs,
            timeout: Duration::from_secs(3),
            policy: Policy::default(),
            show_progress: false,
            own_program: None,
        }
    }
}

impl Settings {
    /// It draws only on a terminal.
    pub fn progress_bar(&self, len: u64, label: String) -> ProgressBar {
        match ProgressStyle::with_template("{msg:30!} {wide_bar} {human_pos}/{human_len} {eta:>4}")
        {
            Ok(style) if self.show_progress => {
                ProgressBar::new(len).with_style(style).with_message(label)
            }
            _ => ProgressBar::hidden(),
        }
    }

    /// The same, for work of unknown length.
    pub fn counter(&self, unit: &str) -> ProgressBar {
        match ProgressStyle::with_template("{spinner} {human_pos} {msg}") {
            Ok(style) if self.show_progress => ProgressBar::no_length()
                .with_style(style)
                .with_message(unit.to_owned()),
            _ => ProgressBar::hidden(),
        }
    }
}
