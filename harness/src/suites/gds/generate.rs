//! Tasks for helpers: sizes and faults around the ends of a range and of a chunk.

use understudy_model::gds::codes::{CUDA, CUFILE, POSIX};
use understudy_model::gds::helpers::samples_twin::SYMBOLS;

use super::{Crypto, CryptoFault, DeviceDigest, FileDigest, Library, ReadFault, Release, Task};
use crate::engine::Choices;

/// The usual size of a helper's buffer.
const CHUNK: u64 = 64 << 10;
const LENS: [u64; 10] = [
    1,
    0,
    64,
    4096,
    CHUNK - 1,
    CHUNK,
    CHUNK + 1,
    2 * CHUNK,
    2 * CHUNK + 1,
    200_000,
];

/// One of the options, or at random anything below `count`.
fn around(choices: &mut Choices, options: &[u64], count: u64) -> u64 {
    let option = choices.each_of(options);
    choices
        .sometimes(count + 1)
        .checked_sub(1)
        .unwrap_or(option)
}

fn library(choices: &mut Choices, is_enumerated: bool) -> Library {
    let release = [Release::V3, Release::V1_1, Release::V1_0, Release::Absent]
        [choices.each_if(is_enumerated, 4) as usize];
    let symbols = SYMBOLS.concat();
    let fault = match choices.each_if(is_enumerated, 3 + symbols.len() as u16) as usize {
        0 => None,
        1 => Some(CryptoFault::NoContext),
        2 => Some(CryptoFault::Refuses),
        index => Some(CryptoFault::Missing(symbols[index - 3].into())),
    };
    Library::new(release, fault)
}

fn crypto(choices: &mut Choices, is_enumerated: bool) -> Crypto {
    let mut crypto = Crypto::default();
    if is_enumerated || choices.sometimes(3) == 2 {
        crypto.overlapped = choices.each_if(is_enumerated, 2) == 1;
        crypto.earlier =
            (choices.each_if(is_enumerated, 2) == 1).then_some(library(choices, false));
        crypto.library = library(choices, is_enumerated);
    }
    crypto
}

fn file_digest(choices: &mut Choices) -> FileDigest {
    let mut task = FileDigest::default();
    let len = around(choices, &LENS, 4 * CHUNK);
    let last = len.saturating_sub(1);
    task.bytes = around(
        choices,
        &[0, 1, last, len, len + 1, CHUNK, u64::MAX],
        len + 2,
    );
    let (kind, at) = (
        choices.each(4),
        around(choices, &[0, len / 2, last, CHUNK], len + 1),
    );
    let faults = [
        None,
        Some(ReadFault::Short(at.max(len / 64) + 1)),
        Some(ReadFault::Truncated(at)),
        Some(ReadFault::Error(at)),
    ];
    (task.len, task.fault, task.crypto) =
        (Some(len), faults[kind as usize], crypto(choices, false));
    task
}

fn device_digest(choices: &mut Choices) -> DeviceDigest {
    let mut task = DeviceDigest::default();
    task.len = around(choices, &LENS, 4 * CHUNK);
    let (len, last) = (task.len, task.len.saturating_sub(1));
    task.offset = around(
        choices,
        &[0, 1, last, len, len + 1, CHUNK, u64::MAX],
        len + 2,
    );
    let rest = len.saturating_sub(task.offset);
    task.bytes = around(choices, &[0, 1, rest, rest + 1, CHUNK, u64::MAX], rest + 2);
    let (kind, anywhere) = (choices.each(3), choices.any(len + 1));
    task.failing_byte =
        [None, Some(task.offset.saturating_add(anywhere)), Some(last)][kind as usize];
    task.crypto = crypto(choices, false);
    task
}

fn small_digest(choices: &mut Choices) -> Task {
    let (mut file, mut device) = (FileDigest::default(), DeviceDigest::default());
    match (choices.each(3), crypto(choices, true)) {
        (0, crypto) => {
            (device.len, device.crypto) = (1, crypto);
            Task::DeviceDigest(device)
        }
        (kind, crypto) => {
            (file.len, file.crypto) = ((kind == 1).then_some(1), crypto);
            Task::FileDigest(file)
        }
    }
}

fn printed_digest(choices: &mut Choices) -> Task {
    let (place, byte, seed) = (
        choices.each_of(&[0, 15, 31]),
        choices.each_of(&[0xab, 0x10, 0x0f, 0, 0x80, 0xff]),
        choices.sometimes(1 << 32),
    );
    let mut digest = vec![0xcd; 32];
    if seed > 0 {
        fastrand::Rng::with_seed(seed).fill(&mut digest);
    }
    digest[place] = byte;
    Task::PrintDigest(digest)
}

fn cuda_code(choices: &mut Choices, driver: bool) -> i32 {
    choices.each_of(&Vec::from_iter(
        CUDA.iter()
            .filter(|row| !(driver && row.2.is_empty()))
            .map(|row| row.0),
    ))
}

pub fn draw(choices: &mut Choices) -> Task {
    // Digests have by far the most to vary.
    match (choices.each(10), choices.sometimes(3)) {
        (0, _) | (3.., 1) => Task::FileDigest(file_digest(choices)),
        (1, _) | (3.., 2) => Task::DeviceDigest(device_digest(choices)),
        (2, _) => small_digest(choices),
        (3, _) => printed_digest(choices),
        (4, _) => Task::FileSize(
            around(
                choices,
                &[1, 0, 2, CHUNK, (1 << 31) + 1, (1 << 32) + 2],
                1 << 33,
            )
            .checked_sub(1),
        ),
        (5, _) => Task::RandomOffsets(1 + choices.each(16)),
        (6, _) => match (
            choices.each(2),
            choices.each_of(&[POSIX, CUFILE].concat()).0,
        ) {
            (1, code @ 5000..) => Task::DescribeResult {
                result: (-code).into(),
                errno: choices.each_of(&[0, 22]),
            },
            (_, errno) => Task::DescribeResult { result: -1, errno },
        },
        (7, _) => {
            let code = choices.each_of(CUFILE).0;
            Task::DescribeStatus {
                code,
                cuda: if code == 5011 {
                    cuda_code(choices, true)
                } else {
                    0
                },
            }
        }
        (kind, _) => {
            let driver = choices.each(2) == 1;
            let code = cuda_code(choices, driver);
            if kind == 8 {
                Task::DescribeCuda { code, driver }
            } else {
                Task::CheckCall { code, driver }
            }
        }
    }
}
