//! How a campaign is going: a bar on a terminal, and a line now and then in a log.

use std::io::Write;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::engine::Settings;
use crate::report::{Finding, counted, printable};

const LINE_INTERVAL_MAX: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Totals {
    cases: u64,
    features: u64,
    new: u64,
    known: u64,
    next_line: Duration,
}

pub struct Progress {
    is_shown: bool,
    bar: ProgressBar,
    started: Instant,
    time: Duration,
    totals: Mutex<Totals>,
}

impl Progress {
    pub fn new(settings: &Settings, time: Duration) -> Self {
        let bar = settings.progress_bar(time.as_secs(), String::new());
        ProgressStyle::with_template("{msg} {wide_bar}")
            .into_iter()
            .for_each(|style| bar.set_style(style));
        Self {
            is_shown: settings.show_progress,
            bar,
            started: Instant::now(),
            time,
            totals: Mutex::default(),
        }
    }

    fn say(&self, line: &str) {
        self.bar.suspend(|| {
            _ = self
                .is_shown
                .then(|| writeln!(std::io::stderr(), "{}", printable(line)))
        });
    }

    pub fn found(&self, finding: &Finding) {
        let totals = &mut *self.totals.lock().unwrap_or_else(PoisonError::into_inner);
        *(if finding.fails {
            &mut totals.new
        } else {
            &mut totals.known
        }) += 1;
        if finding.fails {
            self.say(&format!("found {}: {}", finding.rule, finding.summary));
        }
    }

    pub fn advance(&self, more_cases: u64, more_features: usize) {
        let Totals {
            cases,
            features,
            new,
            known,
            next_line,
        } = &mut *self.totals.lock().unwrap_or_else(PoisonError::into_inner);
        *cases += more_cases;
        *features += more_features as u64;
        let elapsed = self.started.elapsed();
        let whole =
            |time: Duration| humantime::format_duration(Duration::from_secs(time.as_secs()));
        let line = format!(
            "{} of {}: {}, {}, {new} new findings, {known} known",
            whole(elapsed),
            whole(self.time),
            counted(*cases, "case"),
            counted(*features, "feature")
        );
        if self.bar.is_hidden() && elapsed >= *next_line {
            *next_line = elapsed + elapsed.clamp(Duration::from_secs(1), LINE_INTERVAL_MAX);
            self.say(&line);
        }
        self.bar.set_position(elapsed.as_secs());
        self.bar.set_message(line);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
