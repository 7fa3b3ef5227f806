//! One test for each suite, through the public API alone.

use sha2::{Digest, Sha256};
use understudy::bitfield::{self, Load};
use understudy::cgroup::{self, Duty, Errno};
use understudy::frames::{self, Arch, Backtrace};
use understudy::gds::{self, Answer, Task};
use understudy::patch::{self, Abi, Patch};
use understudy::{ByteOrder, Outcome, Reply};

#[test]
fn reads_every_bitfield() {
    let loader = bitfield::subject("loader", |case| {
        let field = case.field();
        let (byte_offset, byte_size) =
            outside::load_window(field.bit_offset, field.bit_width, field.struct_size)?;
        let (before, right_shift) = (field.bit_offset - 8 * byte_offset, 64 - field.bit_width);
        let left_shift = if field.byte_order == ByteOrder::Big {
            64 - 8 * byte_size + before
        } else {
            right_shift - before
        };
        Some(Load {
            byte_offset,
            byte_size,
            left_shift,
            right_shift,
            signed: field.signed,
        })
    });
    loader.check().cases(5000).assert_clean();
}

#[test]
fn deletes_a_cgroup_in_any_race() {
    let deleter = cgroup::subject("deleter", Duty::Delete, |stage| {
        (0..4).any(|tried| {
            if tried > 0 {
                stage.sleep();
            }
            stage
                .rmdir(stage.cgroup())
                .err()
                .is_none_or(|refusal| refusal.errno == Errno::ENOENT)
        })
    });
    deleter.check().cases(3000).assert_clean();
}

#[test]
fn frame_pointers_miss_a_caller() {
    let walker = frames::subject("walker", |sample| match sample.arch() {
        Arch::X86_64 => Reply::Answer(Backtrace::new(outside::callers(
            sample.registers.fp(),
            |at| sample.word(at),
        ))),
        _ => Reply::Skipped("it is for x86-64".into()),
    });
    let report = walker.check().cases(1000).run().unwrap();
    assert_eq!(report.outcome, Outcome::Findings);
    assert!(
        report.runs[0]
            .findings
            .iter()
            .any(|finding| finding.rule == "missing-frame")
    );
}

#[test]
fn digests_a_whole_device_buffer() {
    let helper = gds::subject("helper", |task| match task {
        Task::DeviceDigest(task) if (task.offset, task.bytes) == (0, 0) => {
            Reply::<Answer>::Answer(task.with_device(|device| {
                let mut bytes = vec![0; task.len as usize];
                device
                    .copy(0, &mut bytes)
                    .ok()
                    .map(|()| Sha256::digest(bytes))
            }))
        }
        _ => Reply::Skipped("it digests whole buffers".into()),
    });
    helper.check().cases(3000).assert_clean();
}

#[test]
fn reaches_every_hook() {
    let patcher = patch::subject("patcher", |case| match (case.abi, case.context.cet) {
        (Abi::I386, false) if case.context.site_len.is_some_and(|len| len < 5) => {
            Reply::Refused("too short".into())
        }
        (Abi::I386, false) => Reply::Answer(Patch::new(
            case.site,
            outside::jump(case.site as u32, case.hook as u32),
        )),
        _ => Reply::Skipped("it is for i386 without CET".into()),
    });
    patcher.check().cases(5000).assert_clean();
}
