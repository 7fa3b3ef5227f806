//! One process's share of a campaign: one subject, for some seconds.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::corpus::{self, Shelf};
use super::libfuzzer;
use super::tracer::{Trace, news, trace};
use crate::engine::{Choices, Examiner, Patience, Searchable, Subject, shrink_and_replay};
use crate::error::Result;
use crate::report::Gap;
use crate::verdict::{Counts, Explanation, Identity, Tally};

const UPDATE_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Order {
    pub shelf: Shelf,
    pub seed: u64,
    /// Shrinking comes on top.
    pub time: Duration,
    pub timeout: Duration,
    pub features: BTreeSet<u16>,
    /// What has been explained already, and is only counted.
    pub found: BTreeSet<Identity>,
}

/// A violation that has replayed.
#[derive(Serialize, Deserialize)]
pub struct Found {
    pub identity: Identity,
    pub explanation: Explanation,
    /// One that is not stands only if the campaign ends while it is being shrunk.
    pub is_shrunk: bool,
}

/// What has happened since the last one.
#[derive(Default, Serialize, Deserialize)]
pub struct Update {
    pub counts: Counts,
    pub gaps: BTreeSet<Gap>,
    /// Each with a remark, and the number of its cases.
    pub sightings: Vec<(Identity, String, u64)>,
    pub found: Option<Found>,
    pub seconds: f64,
    pub features: Vec<u16>,
    pub is_last: bool,
    /// Whether the subject should get no further slice.
    pub gives_up: bool,
    /// The subject cannot be run, or has broken the protocol.
    pub error: Option<String>,
}

struct Slice<S: Searchable> {
    examiner: Examiner<'static, S>,
    order: Order,
    requests: File,
    replies: File,
    /// These three make the next update.
    update: Update,
    tally: Tally<()>,
    sightings: BTreeMap<(Identity, &'static str), u64>,
    patience: Patience,
    has_sent_cases: bool,
    reported: Instant,
    spent: Duration,
    /// It is false while old findings are tried again.
    is_searching: bool,
}

/// What one input has done.
#[derive(Default)]
struct Coverage {
    features: Vec<u16>,
    /// The input, if one of its features is new.
    novel_input: Option<Vec<u8>>,
}

/// Sends an update for each request, and ends the process after the last.
pub fn run<S: Searchable>(
    subject: &'static Subject<S>,
    order: Order,
    requests: File,
    replies: File,
) {
    let shelf = order.shelf.clone();
    let mut slice = Slice {
        examiner: Examiner::new(subject, order.timeout),
        order,
        requests,
        replies,
        update: Update::default(),
        tally: Tally::default(),
        sightings: BTreeMap::new(),
        patience: Patience::default(),
        has_sent_cases: false,
        reported: Instant::now(),
        spent: Duration::ZERO,
        is_searching: false,
    };
    // However short the time, a campaign that resumes finds again what it had found.
    if slice.order.features.is_empty() {
        for input in corpus::files(&shelf.failing)
            .iter()
            .filter_map(|file| corpus::read(file))
        {
            slice.examine(Choices::from_bytes(&input));
        }
    }
    slice.is_searching = true;
    let mut unread = corpus::files(&shelf.inputs).len();
    let mut random = fastrand::Rng::with_seed(slice.order.seed ^ unread as u64);
    libfuzzer::drive(&shelf.inputs.clone(), random.u32(..), move |input| {
        let features = slice.examine(Choices::from_bytes(input)).features;
        unread = unread.saturating_sub(1);
        // Mutations stay near what is known, so two cases are drawn afresh for each. libFuzzer gets them from the folder.
        if unread == 0 {
            for draw in [Choices::random, Choices::random_point] {
                if let Some(input) = slice.examine(draw(random.u64(..))).novel_input {
                    slice.write(&shelf.inputs, &input);
                }
            }
        }
        slice.update.is_last = slice.is_over();
        if slice.update.is_last || slice.reported.elapsed() > UPDATE_INTERVAL {
            slice.send();
        }
        features
    });
}

impl<S: Searchable> Slice<S> {
    fn is_over(&self) -> bool {
        let has_cases = self.has_sent_cases || self.tally.counts.cases > 0;
        (has_cases && self.spent + self.reported.elapsed() >= self.order.time)
            || self.spent >= self.order.time * 2
    }

    fn examine(&mut self, choices: Choices) -> Coverage {
        let examined = self.try_to_examine(choices);
        // The time bounds what other crashes and hangs can cost.
        let silence = self
            .patience
            .silence()
            .filter(|_| self.order.features.is_empty() && self.is_searching);
        match (self.tally.survive(examined), silence) {
            (Ok(Some(coverage)), None) => return coverage,
            (Ok(Some(_)), Some(limit)) => {
                self.tally.gaps.insert(Gap::Limit(limit));
            }
            (Ok(None), _) => {}
            (Err(error), _) => self.update.error = Some(error.to_string()),
        }
        self.update.is_last = true;
        self.update.gives_up = true;
        self.send();
        Coverage::default()
    }

    fn try_to_examine(&mut self, choices: Choices) -> Result<Coverage> {
        let trace = trace(&mut self.examiner, choices)?;
        self.patience.count(&trace.examination.response);
        trace.examination.count(&mut self.tally);
        let new = news(&mut self.order.features, &trace.features);
        let novel_input = if new.is_empty() {
            None
        } else {
            Some(corpus::input_of(&trace.tape))
        };
        self.update.features.extend(new);
        for breach in &trace.examination.breaches {
            *self
                .sightings
                .entry((breach.identity.clone(), S::remark(&trace.case)))
                .or_default() += 1;
            if !self.order.found.contains(&breach.identity) {
                self.explain(&breach.identity, &trace)?;
            }
        }
        Ok(Coverage {
            features: trace.features,
            novel_input,
        })
    }

    /// The input is on disk before it is shrunk, so a kill cannot lose it.
    fn explain(&mut self, identity: &Identity, trace: &Trace<S>) -> Result<()> {
        let Some(explanation) = self.examiner.replay(&trace.case, identity)? else {
            return Ok(());
        };
        self.order.found.insert(identity.clone());
        let failing = self.order.shelf.failing.clone();
        let first = self.write(&failing, &corpus::input_of(&trace.tape));
        self.update.found = Some(Found {
            identity: identity.clone(),
            explanation: explanation.clone(),
            is_shrunk: false,
        });
        self.send();

        let started = Instant::now();
        let shrunk = shrink_and_replay(&mut self.examiner, identity, &trace.tape)?;
        let (tape, explanation) = shrunk.unwrap_or((trace.tape.clone(), explanation));
        let last = self.write(&failing, &corpus::input_of(&tape));
        if let (Some((first, true)), Some((last, _))) = (first, last)
            && first != last
        {
            // Another writer may have removed it already.
            let _ = std::fs::remove_file(first);
        }
        self.update.found = Some(Found {
            identity: identity.clone(),
            explanation,
            is_shrunk: true,
        });
        self.reported += started.elapsed();
        self.send();
        Ok(())
    }

    /// Returns the file, and whether it is new. A full disk does not end the search, whose findings are still reported.
    fn write(&mut self, folder: &Path, input: &[u8]) -> Option<(PathBuf, bool)> {
        let kept = corpus::keep(folder, input).ok();
        if kept.is_none() {
            let reason =
                "inputs could not be added to the corpus; its disk is full, or it is read-only";
            self.tally.gaps.insert(Gap::NotReady(reason.into()));
        }
        kept
    }

    fn send(&mut self) {
        let mut update = std::mem::take(&mut self.update);
        update.counts = std::mem::take(&mut self.tally.counts);
        update.gaps = std::mem::take(&mut self.tally.gaps);
        for ((identity, remark), count) in std::mem::take(&mut self.sightings) {
            update.sightings.push((identity, remark.into(), count));
        }
        self.has_sent_cases |= update.counts.cases > 0;
        let elapsed = std::mem::replace(&mut self.reported, Instant::now()).elapsed();
        self.spent += elapsed;
        update.seconds = elapsed.as_secs_f64();
        let line = serde_json::json!(update).to_string() + "\n";
        let sent = self
            .requests
            .read_exact(&mut [0])
            .and_then(|()| self.replies.write_all(line.as_bytes()));
        if sent.is_err() || update.is_last {
            libfuzzer::end_process();
        }
    }
}
