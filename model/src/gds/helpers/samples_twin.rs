//! A twin of the helpers in NVIDIA's GPUDirect Storage samples, defects included.

use std::io::Read;

use sha2::{Digest, Sha256};

use super::super::codes::{self, cufile};
use super::{
    Answer, Crypto, CryptoFault, DeviceDigest, FileDigest, Library, Release, Task, reference,
};

const CHUNK_LEN: u64 = 64 << 10;
/// What it looks up, once it has seen OpenSSL 3 and before.
pub const SYMBOLS: [&[&str]; 2] = [
    &[
        "EVP_DigestInit_ex",
        "EVP_DigestUpdate",
        "EVP_DigestFinal_ex",
        "EVP_MD_CTX_new",
        "EVP_MD_CTX_free",
        "EVP_get_digestbyname",
    ],
    &["SHA256_Init", "SHA256_Update", "SHA256_Final"],
];

/// Its global variables, and the loader's count.
#[derive(Default)]
struct Loader {
    has_seen_3: bool,
    has_handle: bool,
    open: u32,
}

impl Loader {
    /// Loads the library and makes a context.
    fn begin(&mut self, library: &Library) -> Option<()> {
        self.has_handle = library.release != Release::Absent;
        self.has_handle.then(|| self.open += 1)?;
        self.has_seen_3 |= library.release == Release::V3;
        let wanted = SYMBOLS[usize::from(!self.has_seen_3)];
        let lacks_one = matches!(&library.fault, Some(CryptoFault::Missing(symbol)) if wanted.contains(&symbol.as_str()));
        if lacks_one || (self.has_seen_3 && library.release == Release::V1_0) {
            self.unload();
            return None;
        }
        (!self.has_seen_3 || library.fault != Some(CryptoFault::NoContext)).then_some(())
    }

    fn unload(&mut self) {
        self.open -= u32::from(std::mem::take(&mut self.has_handle));
    }

    fn other_digest(&mut self, library: &Library) {
        self.begin(library).inspect(|()| self.unload());
    }
}

/// `len` is `None` for a range that it refuses. `feed` hashes that many bytes, and gives `None` if it is cut off.
fn digest(
    crypto: &Crypto,
    len: Option<u64>,
    feed: impl FnOnce(u64, &mut Sha256) -> Option<()>,
) -> Answer {
    let (mut loader, mut state) = (Loader::default(), Sha256::new());
    crypto
        .earlier
        .iter()
        .for_each(|library| loader.other_digest(library));
    let mut answer = Answer::default();
    if let Some(len) = len.filter(|_| loader.begin(&crypto.library).is_some()) {
        if crypto.overlapped {
            loader.other_digest(&crypto.library);
        }
        if feed(len, &mut state).is_none() {
            return Answer {
                reads_outside: true,
                ..answer
            };
        }
        let is_refused = crypto.library.fault == Some(CryptoFault::Refuses);
        answer = Answer::digest(if is_refused {
            [0; 32]
        } else {
            state.finalize().into()
        });
        loader.unload();
    }
    Answer {
        libraries_open: loader.open,
        ..answer
    }
}

fn wanted(bytes: u64, size: u64) -> Option<u64> {
    (size > 0 && bytes <= size).then_some(if bytes == 0 { size } else { bytes })
}

fn file_digest(task: &FileDigest) -> Answer {
    digest(
        &task.crypto,
        task.len.and_then(|len| wanted(task.bytes, len)),
        |len, state| {
            let mut bytes = Vec::new();
            // The stream drops the chunk in which a read fails.
            if task.open().ok()?.take(len).read_to_end(&mut bytes).is_err() {
                bytes.truncate(bytes.len() / CHUNK_LEN as usize * CHUNK_LEN as usize);
            }
            state.update(bytes);
            Some(())
        },
    )
}

fn device_digest(task: &DeviceDigest) -> Answer {
    digest(
        &task.crypto,
        wanted(task.bytes, task.len.wrapping_sub(task.offset)),
        |len, state| {
            let (mut buffer, is_inside) = (vec![0; CHUNK_LEN as usize], task.offset < task.len);
            task.with_device(|device| {
                for start in (0..len)
                    .step_by(CHUNK_LEN as usize)
                    .take_while(|_| is_inside)
                {
                    let chunk = &mut buffer[..(len - start).min(CHUNK_LEN) as usize];
                    _ = device.copy(task.offset + start, chunk);
                    state.update(chunk);
                }
                None::<[u8; 0]>
            });
            is_inside.then_some(())
        },
    )
}

/// Does any task.
pub fn perform(task: &Task) -> Answer {
    let words = |code: i64| codes::file_error(code.abs() as i32).map_or("", |(_, words)| words);
    match *task {
        Task::FileDigest(ref task) => file_digest(task),
        Task::DeviceDigest(ref task) => device_digest(task),
        Task::PrintDigest(ref digest) => Answer::text(String::from_iter(
            digest.iter().map(|byte| format!("{byte:x}")),
        )),
        Task::FileSize(len) => Answer::number(len.unwrap_or(u64::MAX)),
        Task::RandomOffsets(len) => Answer::number(len),
        Task::DescribeResult { result, .. } => Answer::text(words(result)),
        Task::DescribeStatus {
            code: code @ cufile::CUDA_ERROR,
            cuda,
        } => {
            let name = codes::CUDA
                .iter()
                .find(|row| row.0 == cuda)
                .map_or("", |row| row.2);
            Answer::text(format!("{}.{name}", words(code.into())))
        }
        _ => reference::perform(task),
    }
}
