//! The reference, and users' own loaders of whole objects.

use std::sync::{Arc, Mutex, PoisonError};

use serde::Serialize;
use understudy_model::bitfield::Load;
use understudy_model::bitfield::relocation::oracle::Outcome;
use understudy_model::bitfield::relocation::{Patch, reference};

use super::{Job, ObjectCase, Objects, Patches, wrong_count};
use crate::engine::{Adapter, Driver, Launch, Reply, Response, Subject, Suite, decode, write_line};
use crate::error::Result;
use crate::suites::bitfield::Bitfield;
use crate::suites::bitfield::program::job_of;

/// After `exec:`, it says that the command takes whole objects.
pub const EXEC_PREFIX: &str = "objects:";

/// `bitfield check` gives the reference no job: it has the answers already.
pub fn reference(name: &str) -> Subject<Objects> {
    Subject::pure(name, |case: &ObjectCase| {
        let scenario = case.scenario().ok()?;
        let patched = scenario.resolved(|relocation, resolution, original| {
            reference::patch(relocation, resolution, original, scenario.byte_order)
        });
        match Outcome::from(patched.ok()?) {
            Outcome::Patched(patch) => Some(vec![Some(patch)]),
            Outcome::Poisoned => Some(vec![None]),
            Outcome::Failed => None,
        }
    })
}

/// A subject from a closure that relocates whole objects. It gets every kind of relocation, and serves a
/// [`ProgramCheck`](super::super::ProgramCheck) too.
///
/// It answers with the instruction at each of the job's relocations, or `None` for one that it has poisoned, in an
/// `Option`, a `Result` or a [`Reply`]. It runs in forked processes, each with a copy of it and without the caller's
/// open files.
pub fn loader<R: Into<Reply<Vec<Option<Patch>>>>>(
    name: &str,
    relocate: impl FnMut(&Job) -> R + Send + 'static,
) -> Subject<Bitfield> {
    let relocate = Arc::new(Mutex::new(relocate));
    let for_objects = move |job: &Job| -> Reply<Patches> {
        relocate.lock().unwrap_or_else(PoisonError::into_inner)(job).into()
    };
    let for_fields = for_objects.clone();
    let fields = Subject::from_fn(name, move |case| match for_fields(&job_of(case)) {
        Reply::Answer(patches) => load_from(&patches).unwrap_or_else(|error| panic!("{error}")),
        Reply::Refused(reason) => Reply::Refused(reason),
        Reply::Skipped(reason) => Reply::Skipped(reason),
    });
    fields.with_companion(Subject::<Objects>::from_fn(name, move |case| {
        for_objects(&case.job())
    }))
}

/// The subject of `exec:objects:COMMAND`.
pub fn exec(command: &str) -> Subject<Bitfield> {
    let fields: Adapter<Bitfield> = Adapter {
        launch: Launch::shell(command),
        encode: |case, out| write_request(&job_of(case), out),
        decode: decode_load,
        buffers: false,
    };
    let objects: Adapter<Objects> = Adapter {
        launch: Launch::shell(command),
        encode: |case, out| write_request(&case.job(), out),
        decode,
        buffers: false,
    };
    Subject::driven("", Driver::Adapter(fields))
        .with_companion(Subject::driven("", Driver::Adapter(objects)))
}

fn write_request(job: &Job, out: &mut Vec<u8>) {
    #[derive(Serialize)]
    struct Request<'a> {
        suite: &'static str,
        #[serde(flatten)]
        job: &'a Job,
    }
    write_line(
        &Request {
            suite: Bitfield::NAME,
            job,
        },
        out,
    );
}

fn decode_load(line: &[u8]) -> Result<Response<Load>> {
    let response = decode::<Patches>(line)?;
    Ok(match response {
        Response::Answer(patches) => load_from(&patches)?.into(),
        Response::Refused(reason) => Response::Refused(reason),
        Response::Skipped(reason) => Response::Skipped(reason),
        failed => Response::Crashed(failed.failure().unwrap_or_default().1),
    })
}

fn load_from(patches: &Patches) -> Result<Reply<Load>> {
    let constants: Option<Vec<i64>> = patches
        .iter()
        .map(|patch| patch.map(|patch| patch.constant))
        .collect();
    match constants.as_deref() {
        Some(&[byte_offset, byte_size, left_shift, right_shift, signed]) => {
            Ok(Reply::Answer(Load {
                byte_offset,
                byte_size,
                left_shift,
                right_shift,
                signed: signed != 0,
            }))
        }
        Some(other) => Err(wrong_count(other.len(), 5)),
        None => Ok(Reply::Refused("the instruction was poisoned".into())),
    }
}
