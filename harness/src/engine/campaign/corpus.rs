//! A campaign's inputs, as files that are named by their contents, so that any number of writers can share them.
//!
//! Any bytes are a valid input. A file that a kill or a full disk has cut short is only another one.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::libfuzzer::INPUT_LEN_MAX;
use super::tracer::{news, trace};
use crate::engine::{Choices, Examiner, Patience, Searchable, Settings, Subject, Suite};
use crate::error::{Context, Error, Result};
use crate::files::{digest, file_name, write_atomically};

const INPUTS: &str = "inputs";
const FAILING: &str = "failing";

/// The part of a corpus for one subject, which all its versions and builds share.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shelf {
    /// Those that have done something new.
    pub inputs: PathBuf,
    /// The smallest for each finding.
    pub failing: PathBuf,
    subject: PathBuf,
}

impl Shelf {
    pub fn of<S: Suite>(corpus: &Path, subject: &str) -> Self {
        let suite = S::NAME;
        let folder = corpus
            .join(suite)
            .join(file_name(subject) + S::SHELF_SUFFIX);
        Self {
            inputs: folder.join(INPUTS),
            failing: folder.join(FAILING),
            subject: corpus.join(suite).join(subject),
        }
    }

    pub fn is_of_same_subject(&self, other: &Self) -> bool {
        self.subject == other.subject
    }
}

pub fn files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::from_iter(
        fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path()),
    );
    files.retain(|file| file.is_file());
    files.sort();
    files
}

/// Another writer may have removed it.
pub fn read(file: &Path) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    fs::File::open(file)
        .and_then(|file| file.take(INPUT_LEN_MAX).read_to_end(&mut bytes))
        .ok()
        .map(|_| bytes)
}

/// Returns the file, and whether it is new.
pub fn keep(folder: &Path, input: &[u8]) -> Result<(PathBuf, bool)> {
    let file = folder.join(format!("{:016x}", digest(input)));
    if read(&file).is_some_and(|old| old == input) {
        return Ok((file, false));
    }
    write_atomically(&file, input).map(|()| (file, true))
}

/// The input from which a generator makes these choices.
pub fn input_of(tape: &[u64]) -> Vec<u8> {
    tape.iter()
        .flat_map(|choice| choice.to_le_bytes())
        .collect()
}

/// Copies the inputs that a corpus lacks, and returns how many those were.
pub fn merge(into: &Path, from: &Path) -> Result<usize> {
    let folders = walkdir::WalkDir::new(from)
        .min_depth(3)
        .max_depth(3)
        .into_iter()
        .collect::<Result<Vec<_>, _>>();
    let mut folders = folders.in_file(from)?;
    folders.retain(|folder| folder.file_name() == INPUTS || folder.file_name() == FAILING);
    if folders.is_empty() {
        return Err("this is no corpus that `understudy fuzz` has written").in_file(from);
    }
    let mut added = 0;
    for folder in folders {
        let target = into.join(folder.path().strip_prefix(from).in_file(from)?);
        let mut held = BTreeSet::from_iter(files(&target).iter().filter_map(|file| read(file)));
        for input in files(folder.path())
            .iter()
            .filter_map(|file| read(file))
            .filter(|input| held.insert(input.clone()))
        {
            added += usize::from(keep(&target, &input)?.1);
        }
    }
    Ok(added)
}

/// The files that give a subject all the features that the shelf gives it, and those that it does not answer.
/// Those with the most features are tried first.
pub fn needed<S: Searchable>(
    subject: &Subject<S>,
    inputs: &[PathBuf],
    settings: &Settings,
) -> Result<Vec<PathBuf>> {
    let mut examiner = Examiner::new(subject, settings.timeout);
    let mut patience = Patience::default();
    let mut seen = BTreeSet::new();
    let mut traced = Vec::new();
    for (file, input) in inputs.iter().filter_map(|file| Some((file, read(file)?))) {
        let trace = trace(&mut examiner, Choices::from_bytes(&input))?;
        patience.count(&trace.examination.response);
        if let Some(limit) = patience.limit(true) {
            return Err(Error::not_ready(limit).about(&subject.name));
        }
        traced.push((trace.features, input.len(), file));
    }
    if patience.is_silent() {
        return Err(Error::not_ready("it has answered no input").about(&subject.name));
    }
    traced.sort_by_key(|(features, len, _)| (std::cmp::Reverse(features.len()), *len));
    Ok(traced
        .into_iter()
        .filter(|(features, ..)| features.is_empty() || !news(&mut seen, features).is_empty())
        .map(|(.., file)| file.clone())
        .collect())
}
