use std::io::Read;

use sha2::{Digest, Sha256};
use understudy::gds::{self, Answer, DeviceDigest, FileDigest, Task};
use understudy_model::gds::helpers::reference;

use super::{Bug, NONE, planted};

const NAMES: &[&str] = &[
    NONE,
    "short-read-unchecked",
    "end-of-file-is-success",
    "copy-unchecked",
    "offset-only-in-first-chunk",
    "drops-partial-chunk",
    "last-chunk-is-remainder",
    "range-check-wraps",
    "hex-without-padding",
    "size-in-31-bits",
    "errno-is-always-posix",
];
const CHUNK: u64 = 64 << 10;

/// The start and the length of each chunk.
fn chunks(bug: &str, len: u64) -> impl Iterator<Item = (u64, usize)> {
    let end = if bug == "drops-partial-chunk" && len > CHUNK {
        len / CHUNK * CHUNK
    } else {
        len
    };
    let last = move |start| {
        if bug == "last-chunk-is-remainder" {
            len % CHUNK
        } else {
            len - start
        }
    };
    (0..end).step_by(CHUNK as usize).map(move |start| {
        (
            start,
            if start + CHUNK < len {
                CHUNK
            } else {
                last(start)
            } as usize,
        )
    })
}

fn file_digest(bug: &str, task: &FileDigest) -> Option<Answer> {
    let (mut file, mut state) = (task.open().ok()?, Sha256::new());
    let len = if task.bytes == 0 {
        task.len?
    } else {
        Some(task.bytes).filter(|bytes| Some(*bytes) <= task.len)?
    };
    for (_, len) in chunks(bug, len) {
        let mut chunk = vec![0; len];
        match bug {
            "short-read-unchecked" => file
                .read(&mut chunk)
                .ok()
                .filter(|got| *got > 0)
                .map(drop)?,
            "end-of-file-is-success" => {
                chunk.clear();
                file.by_ref()
                    .take(len as u64)
                    .read_to_end(&mut chunk)
                    .ok()?;
            }
            _ => file.read_exact(&mut chunk).ok()?,
        }
        state.update(chunk);
    }
    Some(Answer::digest(state.finalize()))
}

fn device_digest(bug: &str, task: &DeviceDigest) -> Answer {
    task.with_device(|device| {
        let (len, mut state) = (
            if task.bytes == 0 {
                task.len.checked_sub(task.offset)?
            } else {
                task.bytes
            },
            Sha256::new(),
        );
        let end = if bug == "range-check-wraps" {
            task.offset.wrapping_add(len)
        } else {
            task.offset.checked_add(len)?
        };
        for (start, len) in chunks(bug, Some(len).filter(|_| end <= task.len)?) {
            let (mut chunk, base) = (
                vec![0; len],
                if bug == "offset-only-in-first-chunk" && start > 0 {
                    0
                } else {
                    task.offset
                },
            );
            if device.copy(base.wrapping_add(start), &mut chunk).is_err() && bug != "copy-unchecked"
            {
                return None;
            }
            state.update(chunk);
        }
        Some(state.finalize())
    })
}

fn perform(bug: &str, task: &Task) -> Option<Answer> {
    match (task, bug) {
        (Task::FileDigest(task), _) => file_digest(bug, task),
        (Task::DeviceDigest(task), _) => Some(device_digest(bug, task)),
        (Task::PrintDigest(bytes), "hex-without-padding") => Some(Answer::text(String::from_iter(
            bytes.iter().map(|byte| format!("{byte:x}")),
        ))),
        (Task::FileSize(len), "size-in-31-bits") => {
            len.map(|len| Answer::number(len & 0x7fff_ffff))
        }
        (Task::DescribeResult { result: -1, errno }, "errno-is-always-posix") => Some(
            Answer::text(std::io::Error::from_raw_os_error(*errno).to_string()),
        ),
        _ => Some(reference::perform(task)),
    }
}

pub fn bugs() -> Vec<Bug> {
    planted(NAMES, |bug| {
        gds::subject(bug, move |task| perform(bug, task))
    })
}
