//! Helpers that break no rule.

use std::io::{Read, Seek, SeekFrom};

use sha2::{Digest, Sha256};

use super::super::codes::{self, cufile};
use super::{Answer, DRAWS, DeviceDigest, FileDigest, Task};

const CHUNK_LEN: u64 = 48 << 10;

/// Digests `len` bytes, which `fetch` supplies by their offset.
fn digest(len: u64, mut fetch: impl FnMut(u64, &mut [u8]) -> bool) -> Option<[u8; 32]> {
    let (mut state, mut buffer) = (Sha256::new(), vec![0; len.min(CHUNK_LEN) as usize]);
    for start in (0..len).step_by(CHUNK_LEN as usize) {
        let chunk = &mut buffer[..(len - start).min(CHUNK_LEN) as usize];
        fetch(start, chunk).then(|| state.update(chunk))?;
    }
    Some(state.finalize().into())
}

fn wanted(bytes: u64, available: u64) -> Option<u64> {
    if bytes == 0 {
        Some(available)
    } else {
        (bytes <= available).then_some(bytes)
    }
}

fn file_digest(task: &FileDigest) -> Option<Answer> {
    let mut file = task.open().ok()?;
    let len = wanted(task.bytes, file.seek(SeekFrom::End(0)).ok()?)?;
    file.rewind().ok()?;
    digest(len, |_, chunk| file.read_exact(chunk).is_ok()).map(Answer::digest)
}

fn device_digest(task: &DeviceDigest) -> Answer {
    task.with_device(|device| {
        let len = wanted(task.bytes, task.len.checked_sub(task.offset)?)?;
        digest(len, |start, chunk| {
            device.copy(task.offset + start, chunk).is_ok()
        })
    })
}

fn cuda_name(code: i32, driver: bool) -> Option<&'static str> {
    codes::CUDA
        .iter()
        .find(|row| row.0 == code)
        .map(|row| if driver { row.2 } else { row.1 })
}

/// Does any task.
pub fn perform(task: &Task) -> Answer {
    let words = |code: i32| codes::file_error(code).map(|(_, words)| words);
    let answer = match *task {
        Task::FileDigest(ref task) => file_digest(task),
        Task::DeviceDigest(ref task) => Some(device_digest(task)),
        Task::PrintDigest(ref digest) => Some(Answer::digest(digest)),
        Task::FileSize(len) => len.map(Answer::number),
        Task::RandomOffsets(len) => {
            let mut random = fastrand::Rng::with_seed(len);
            (0..DRAWS)
                .map(|_| random.u64(..len))
                .max()
                .map(Answer::number)
        }
        Task::DescribeResult { result, errno } => {
            words(if result == -1 { errno } else { -result as i32 }).map(Answer::text)
        }
        Task::DescribeStatus {
            code: code @ cufile::CUDA_ERROR,
            cuda,
        } => words(code)
            .zip(cuda_name(cuda, true))
            .map(|(words, name)| Answer::text(format!("{words}: {name}"))),
        Task::DescribeStatus { code, .. } => words(code).map(Answer::text),
        Task::DescribeCuda { code, driver } => cuda_name(code, driver).map(Answer::text),
        Task::CheckCall { code, .. } => (code == 0).then(|| Answer::number(0)),
    };
    answer.unwrap_or_default()
}
