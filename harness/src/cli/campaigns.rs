//! `fuzz`, and the commands that look after its corpus.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf, absolute};
use std::time::Duration;

use clap::{Args, Subcommand};

use super::arguments::{Common, Subjects, Sysroot};
use super::results::report;
use super::values;
use super::{CLEAN, INCOMPLETE, choose, complain, print};
use crate::engine::campaign::{Campaign, DEFAULT_CORPUS, corpus};
use crate::engine::{Settings, interrupt};
use crate::error::{Context, Result};
use crate::files::{check_file_writable, check_folder_writable};
use crate::report::{Report, Shard};

/// Some subjects, and their corpus.
#[derive(Args)]
pub struct Shelves {
    /// The suites to run [default: all that have one of the subjects]
    #[arg(value_name = "SUITE")]
    suites: Vec<String>,
    #[command(flatten)]
    subjects: Subjects,
    #[command(flatten)]
    sysroot: Sysroot,
    /// Where a campaign keeps its inputs, and resumes from
    #[arg(long, value_name = "DIR", default_value = DEFAULT_CORPUS)]
    corpus: PathBuf,
}

#[derive(Args)]
pub struct Fuzz {
    #[command(flatten)]
    shelves: Shelves,
    /// How long to search, such as 20m; shrinking comes on top
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    time: Duration,
    /// Search as one of N machines, counting from 1; `report` joins their results
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Chooses the mutations
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    common: Common,
}

impl Fuzz {
    pub fn run(&self) -> Result<u8> {
        // A wrong path should not come to light only after hours.
        check_folder_writable(&self.common.save)?;
        if let Some(file) = &self.common.output {
            check_file_writable(file)?;
            if absolute(&self.common.save)
                .in_file(&self.common.save)?
                .starts_with(absolute(file).in_file(file)?)
            {
                return Err("--save needs a folder where --output is to go").in_file(file);
            }
        }
        report(&self.common, [], |settings| self.search(settings))
    }

    fn search(&self, settings: &Settings) -> Result<Report> {
        let settings = &Settings {
            seed: self.seed,
            shard: self.shard.unwrap_or(Shard::WHOLE),
            ..settings.clone()
        };
        let (mut targets, mut not_ready) = (Vec::new(), Vec::new());
        for subject in choose::subjects(
            &self.shelves.suites,
            &self.shelves.sysroot.apply(&self.shelves.subjects.specs),
        )? {
            match subject.target()? {
                Ok(target) => targets.push(target),
                Err(run) => not_ready.push(*run),
            }
        }
        interrupt::catch()?;
        let campaign = Campaign {
            time: self.time,
            corpus: &self.shelves.corpus,
            save: Some(&self.common.save),
            stops_at_first: false,
            settings,
        };
        Ok(settings
            .policy
            .report([campaign.run(targets)?, not_ready].concat()))
    }
}

#[derive(Subcommand)]
pub enum CorpusCommand {
    /// Copy the inputs of other corpora into one
    #[command(
        after_help = "Example: understudy corpus merge understudy-corpus shard-1/corpus shard-2/corpus"
    )]
    Merge {
        /// The corpus to add to
        #[arg(value_name = "INTO")]
        into: PathBuf,
        /// The corpora to take from
        #[arg(value_name = "FROM", required = true)]
        from: Vec<PathBuf>,
    },
    /// Remove the inputs that add no coverage; failing ones always stay
    #[command(
        alias = "minimize",
        after_help = "Example: understudy corpus minimise bitfield --corpus understudy-corpus"
    )]
    Minimise(Shelves),
}

impl CorpusCommand {
    pub fn run(&self) -> Result<u8> {
        match self {
            Self::Merge { into, from } => {
                let added = from
                    .iter()
                    .map(|other| corpus::merge(into, other))
                    .sum::<Result<usize>>()?;
                print(&format!("added {added} inputs to {}\n", into.display())).map(|()| CLEAN)
            }
            Self::Minimise(Shelves {
                suites,
                subjects,
                sysroot,
                corpus,
            }) => minimise(corpus, suites, &sysroot.apply(&subjects.specs)),
        }
    }
}

/// An input stays if any version of its subject needs it. A subject that is not ready keeps them all.
fn minimise(folder: &Path, suites: &[String], specs: &[String]) -> Result<u8> {
    std::fs::read_dir(folder).in_file(folder)?;
    let (mut shelves, mut spared, mut status) = (BTreeMap::new(), Vec::new(), CLEAN);
    for subject in choose::subjects(suites, specs)? {
        let shelf = subject.shelf(folder);
        if corpus::files(&shelf.inputs).is_empty() {
            continue;
        }
        match subject.target()? {
            Ok(target) => {
                for target in target.companion().into_iter().chain([target]) {
                    let shelf = target.shelf(folder);
                    let (inputs, needed) = shelves
                        .entry(shelf.clone())
                        .or_insert_with(|| (corpus::files(&shelf.inputs), BTreeSet::new()));
                    needed.extend(target.needed(inputs, &Settings::default())?);
                }
            }
            Err(run) => {
                complain(&crate::Error::not_ready(format!(
                    "{}: {}",
                    subject.spec(),
                    run.incomplete.join("; ")
                )));
                spared.push(shelf);
                status = INCOMPLETE;
            }
        }
    }
    let (mut before, mut after) = (0, 0);
    for (_, (inputs, needed)) in shelves
        .iter()
        .filter(|(shelf, _)| !spared.iter().any(|own| shelf.is_of_same_subject(own)))
    {
        inputs
            .iter()
            .filter(|file| !needed.contains(*file))
            .try_for_each(|file| std::fs::remove_file(file).in_file(file))?;
        (before, after) = (before + inputs.len(), after + needed.len());
    }
    let others = walkdir::WalkDir::new(folder)
        .min_depth(4)
        .into_iter()
        .flatten()
        .count()
        - after;
    print(&format!("kept {after} of {before} inputs, and left {others} alone that fail or are for other subjects\n"))
        .map(|()| status)
}
