//! Has a real loader relocate an object, and finds out what it fails on.
//!
//! A loader stops at its first error, and says little. So it is given the object again with fewer relocations.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use understudy_model::bitfield::btf::schema::{Definition, Schema};
use understudy_model::bitfield::program::instruction;
use understudy_model::bitfield::relocation::oracle::Outcome;

use super::request::Chosen;
use crate::engine::threads::share_out;
use crate::engine::{Driver, Examination, Examiner, Response, Settings, Subject};
use crate::error::{Context, Result};
use crate::suites::bitfield::Bitfield;
use crate::suites::bitfield::objects::{
    Job, ObjectCase, Objects, Patches, TAKES_NO_OBJECTS, wrong_count,
};

#[derive(Default)]
pub struct Refusal {
    /// The loader's words.
    pub reason: String,
    pub is_crash: bool,
}

/// What a loader has made of one relocation.
pub struct Relocated {
    pub outcome: Outcome,
    /// It is empty unless the loader has failed.
    pub refusal: Refusal,
    /// Whether its poison is one call, whatever the length of the instruction.
    pub is_call: bool,
}

impl From<Outcome> for Relocated {
    fn from(outcome: Outcome) -> Self {
        Self {
            outcome,
            refusal: Refusal::default(),
            is_call: false,
        }
    }
}

pub enum Answer {
    /// One for each chosen relocation.
    Relocated(Vec<Relocated>),
    /// It is the reference, which needs no asking.
    AsResolved,
    Skipped(String),
    /// It cannot read the object, whatever its relocations.
    RejectsObject(String),
    RejectsKernel(String),
    /// It fails on a relocation that was not chosen.
    RejectsOtherProgram(String),
    /// It has crashed or hung.
    Failed(Box<Examination<Objects>>),
}

/// One loader's, for each object.
pub type Answers = Vec<Result<Answer>>;

/// `types` is the raw BTF of a kernel, and then of its modules.
pub fn ask_loaders<'a>(
    subjects: &[&Subject<Bitfield>],
    objects: &[Chosen],
    types: impl IntoIterator<Item = &'a Vec<u8>>,
    settings: &Settings,
) -> Result<Vec<Answers>> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let mut files = Vec::new();
    for bytes in types {
        let file = folder.path().join(format!("{}.btf", files.len()));
        fs::write(&file, bytes).in_file(&file)?;
        files.push(file);
    }
    let threads = subjects.len().min(settings.jobs.get());
    share_out(subjects.iter().copied(), 0..threads, |_| {
        Ok(|subject| Ok(ask_loader(subject, objects, &files, settings)))
    })
}

fn ask_loader(
    subject: &Subject<Bitfield>,
    objects: &[Chosen],
    files: &[PathBuf],
    settings: &Settings,
) -> Answers {
    let loader = subject.companion::<Objects>();
    // Its process keeps the kernel's types for every object.
    let mut examiner = loader.map(|loader| Examiner::new(loader, settings.timeout));
    let ask = |chosen: &Chosen| match &mut examiner {
        _ if chosen.sites.is_empty() => Ok(Answer::Relocated(Vec::new())),
        None => Ok(Answer::Skipped(TAKES_NO_OBJECTS.into())),
        Some(examiner) if matches!(examiner.subject.driver, Driver::Contained(_)) => {
            Ok(Answer::AsResolved)
        }
        Some(examiner) => Inquiry {
            examiner,
            chosen,
            files,
        }
        .ask(),
    };
    objects.iter().map(ask).collect()
}

struct Inquiry<'a, 'e> {
    examiner: &'a mut Examiner<'e, Objects>,
    chosen: &'a Chosen<'a>,
    files: &'a [PathBuf],
}

/// Either patches or a refusal, unless the whole inquiry is over.
type Attempt = Result<Result<Patches, Refusal>, Answer>;

impl Inquiry<'_, '_> {
    fn job(&self, sites: &[usize]) -> Result<Job> {
        let (object, relocations) = self.chosen.object.with_sites(sites)?;
        Ok(Job {
            byte_order: self.chosen.object.code.order,
            object,
            target_btf: Vec::new(),
            target_files: self.files.to_vec(),
            relocations,
        })
    }

    fn attempt(&mut self, job: Job) -> Result<Attempt> {
        let count = job.relocations.len();
        let case = ObjectCase::Job(job);
        Ok(match self.examiner.ask_one(&case)? {
            Response::Answer(patches) if patches.len() != count => {
                return Err(wrong_count(patches.len(), count));
            }
            Response::Answer(patches) => Ok(Ok(patches)),
            Response::Refused(reason) => Ok(Err(Refusal {
                reason,
                is_crash: false,
            })),
            // A hang is not narrowed down, since each try would cost the whole timeout.
            crash @ (Response::Crashed(_) | Response::Died(_)) if count > 0 => Ok(Err(Refusal {
                reason: crash.failure().unwrap_or_default().1,
                is_crash: true,
            })),
            Response::Skipped(reason) => Err(Answer::Skipped(reason)),
            failure => Err(Answer::Failed(self.examiner.judge(&case, failure)?.into())),
        })
    }

    fn ask(&mut self) -> Result<Answer> {
        let mut kept = self.chosen.sites.clone();
        let mut failures = Vec::new();
        // So many of the first relocations are known to succeed together.
        let mut good = 0;
        let patches = loop {
            let mut refusal = match self.attempt(self.job(&kept)?)? {
                Ok(Ok(patches)) => break patches,
                Ok(Err(refusal)) => refusal,
                Err(answer) => return Ok(answer),
            };
            if (failures.is_empty() || kept.is_empty())
                && let Some(answer) = self.fails_without_relocations()?
            {
                return Ok(answer);
            }
            if kept.len() <= good {
                return Ok(Answer::Skipped(format!(
                    "it does not answer alike each time: {}",
                    refusal.reason
                )));
            }
            let mut bad = kept.len();
            while bad - good > 1 {
                let middle = good.midpoint(bad);
                match self.attempt(self.job(&kept[..middle])?)? {
                    Ok(Ok(_)) => good = middle,
                    Ok(Err(earlier)) => {
                        bad = middle;
                        refusal = earlier;
                    }
                    Err(answer) => return Ok(answer),
                }
            }
            failures.push((kept.remove(good), refusal));
        };
        if failures.is_empty()
            && let Some(answer) = self.fails_on_other_programs()?
        {
            return Ok(answer);
        }
        let mut all = BTreeMap::new();
        for (site, patch) in kept.into_iter().zip(patches) {
            let is_call = patch.is_some_and(|patch| patch.opcode == instruction::CALL);
            all.insert(
                site,
                Relocated {
                    is_call,
                    ..Outcome::from(patch).into()
                },
            );
        }
        for (site, refusal) in failures {
            all.insert(
                site,
                Relocated {
                    refusal,
                    ..Outcome::Failed.into()
                },
            );
        }
        Ok(Answer::Relocated(all.into_values().collect()))
    }

    /// libbpf and cilium/ebpf relocate only the programs that are loaded, and aya all of them.
    fn fails_on_other_programs(&mut self) -> Result<Option<Answer>> {
        let all = Vec::from_iter(0..self.chosen.object.sites.len());
        if self.examiner.subject.name != "aya" || all == self.chosen.sites {
            return Ok(None);
        }
        Ok(match self.attempt(self.job(&all)?)? {
            Ok(Ok(_)) => None,
            Ok(Err(refusal)) => Some(Answer::RejectsOtherProgram(refusal.reason)),
            Err(answer) => Some(answer),
        })
    }

    /// Tells a fault of the object from one of the kernel's BTF, by trying BTF that every loader reads.
    fn fails_without_relocations(&mut self) -> Result<Option<Answer>> {
        let job = self.job(&[])?;
        let reason = match self.attempt(job.clone())? {
            Ok(Ok(_)) => return Ok(None),
            Ok(Err(refusal)) => refusal.reason,
            Err(answer) => return Ok(Some(answer)),
        };
        let mut plain = Schema::default();
        plain.add(Definition::Int {
            name: "int".into(),
            size: 4,
            signed: true,
        });
        let job = Job {
            target_btf: plain.to_btf(job.byte_order),
            target_files: Vec::new(),
            ..job
        };
        Ok(Some(match self.attempt(job)? {
            Ok(Ok(_)) => Answer::RejectsKernel(reason),
            Ok(Err(refusal)) => Answer::RejectsObject(refusal.reason),
            Err(answer) => answer,
        }))
    }
}
