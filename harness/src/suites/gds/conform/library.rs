//! Starts a library where it can run: on this host's GPU, or else on the stand-in for CUDA's driver.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use understudy_model::gds::sequence::{Mode, Step, Transfer, Way};

use super::oracle::{Conformance, Results, lacking_functions};
use super::real;
use crate::engine::{Settings, Subject, probe};
use crate::error::{Context, Error, Result};

/// Without `nvidia-fs` and udev, cuFile takes files only from a file system like this one.
const FOLDER_WITHOUT_GPU: &str = "/dev/shm";

/// Which steps a library can be compared on.
pub struct Reach {
    pub has_gpu: bool,
    /// The functions that it is too old to have.
    pub lacking: BTreeSet<&'static str>,
}

impl Reach {
    pub fn comparable_count(&self, steps: &[Step]) -> u64 {
        let is_comparable = |step: &&Step| {
            let is_lacking = step
                .recent_function()
                .is_some_and(|function| self.lacking.contains(function));
            !is_lacking && (self.has_gpu || !step.needs_kernel())
        };
        steps.iter().filter(is_comparable).count() as u64
    }
}

pub struct Library {
    pub subject: Subject<Conformance>,
    /// Under which its files lie.
    pub folder: PathBuf,
    pub reach: Reach,
    /// Why it cannot be compared here.
    pub obstacle: Option<String>,
    _temporary: Vec<TempDir>,
}

fn temporary_in(folder: &Path) -> Result<TempDir> {
    let builder = tempfile::Builder::new()
        .prefix("understudy-conform-")
        .tempdir_in(folder);
    builder.in_file(folder)
}

fn register_a_file(
    subject: &Subject<Conformance>,
    path: &Path,
    settings: &Settings,
) -> Result<Results> {
    let steps = vec![Step::RegisterFile {
        file: 0,
        mode: Mode::ReadWrite,
    }];
    let answer = probe::answer(subject, &steps, settings.timeout);
    answer.context(path.display())?.map_err(Error::new)
}

/// A library that fails here is taken to have them all, and the search then shows its failure.
fn probe_recent_functions(
    subject: &Subject<Conformance>,
    settings: &Settings,
) -> BTreeSet<&'static str> {
    let steps = vec![
        Step::RegisterFile {
            file: 0,
            mode: Mode::ReadWrite,
        },
        Step::Parameter { number: 0 },
        Step::Statistics { level: 0 },
        Step::Transfer(Transfer {
            writes: false,
            way: Way::Vector(1),
            file: 0,
            buffer: 0,
            len: 4096,
            file_offset: 0,
            buffer_offset: 0,
            on_host: false,
        }),
    ];
    match probe::answer(subject, &steps, settings.timeout) {
        Ok(Ok(Ok(results))) => lacking_functions(steps.iter().zip(&results)),
        _ => BTreeSet::new(),
    }
}

impl Library {
    pub fn start(path: &Path, chosen_folder: Option<&Path>, settings: &Settings) -> Result<Self> {
        let mut folder = chosen_folder.unwrap_or(".".as_ref());
        let mut temporary = vec![temporary_in(folder)?];
        let mut subject = real::subject(path, temporary[0].path());
        let mut results = register_a_file(&subject, path, settings)?;
        let lacks_gpu =
            |reason: &String| reason.contains("libcuda.so") || reason.starts_with("cuInit");
        let has_gpu = !results.as_ref().is_err_and(lacks_gpu);
        if !has_gpu && let Some(understudy) = &settings.own_program {
            folder = chosen_folder.unwrap_or(FOLDER_WITHOUT_GPU.as_ref());
            let files = temporary_in(folder)?;
            let kits = temporary_in(&std::env::temp_dir())?;
            subject = real::simulated_subject(understudy, path, files.path(), kits.path())
                .in_file(folder)?;
            results = register_a_file(&subject, path, settings)?;
            temporary = vec![files, kits];
        }
        subject.spec = Some("reference".into());
        let obstacle = match results {
            Err(reason) => Some(format!("the library needs a GPU: {reason}")),
            Ok(results) if results != ["ok"] => Some(format!(
                "the library refuses a file in {} with {}; give --folder another file system, such as /dev/shm",
                folder.display(),
                results.concat()
            )),
            Ok(_) => None,
        };
        let lacking = if obstacle.is_none() {
            probe_recent_functions(&subject, settings)
        } else {
            BTreeSet::new()
        };
        Ok(Self {
            subject,
            folder: folder.into(),
            reach: Reach { has_gpu, lacking },
            obstacle,
            _temporary: temporary,
        })
    }
}
