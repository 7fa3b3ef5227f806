//! A checksum of GPU memory, and the test that checks it: `cargo test --example digest`.

use sha2::{Digest, Sha256};
use understudy::gds::{self, Answer, Device, DeviceDigest, Gds, Task};
use understudy::{Check, Reply};

const CHUNK_LEN: u64 = 64 << 10;

/// The code under test. It copies a range to the host in chunks, and returns its SHA-256.
fn sha256(device: &mut Device, range: &DeviceDigest) -> Option<[u8; 32]> {
    let available = range.len.checked_sub(range.offset)?;
    let len = if range.bytes == 0 {
        available
    } else {
        range.bytes
    };
    if len > available {
        return None;
    }
    let mut state = Sha256::new();
    for start in (0..len).step_by(CHUNK_LEN as usize) {
        let mut chunk = vec![0; CHUNK_LEN.min(len - start) as usize];
        // Ignore this error to see a finding.
        device.copy(range.offset + start, &mut chunk).ok()?;
        state.update(&chunk);
    }
    Some(state.finalize().into())
}

fn answer(task: &Task) -> Reply<Answer> {
    if let Task::DeviceDigest(range) = task {
        Reply::Answer(range.with_device(|device| sha256(device, range)))
    } else {
        Reply::Skipped("it digests only device memory".into())
    }
}

fn check() -> Check<Gds> {
    gds::subject("my-digest", answer).check().cases(3000)
}

#[test]
fn digests_every_range() {
    check().assert_clean();
}

fn main() -> Result<(), understudy::Error> {
    print!("{}", check().run()?);
    Ok(())
}
