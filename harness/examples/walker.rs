//! A stack walker under test: it follows frame pointers on AArch64 and x86-64.
//!
//! `cargo test --example walker` passes, because its two weaknesses are declared.

use understudy::frames::{self, Arch, Backtrace, Frames, Sample};
use understudy::{Evidence, Reply, Subject};

fn walk(sample: &Sample) -> Reply<Backtrace> {
    if sample.arch() == Arch::Arm {
        return Reply::Skipped("it knows only 64-bit CPUs".into());
    }
    let (mut callers, mut record) = (Vec::new(), sample.registers.fp());
    while let Some((next, return_address)) =
        sample.word(record).zip(sample.word(record.wrapping_add(8)))
    {
        callers.push(sample.arch().code_address(return_address));
        if next <= record {
            break;
        }
        record = next;
    }
    Backtrace::new(callers).into()
}

fn walker() -> Subject<Frames> {
    let lacks_record = |seen: &Evidence<Frames>| {
        seen.case
            .truth
            .callers
            .iter()
            .any(|caller| caller.record.is_none())
    };
    let is_corrupt = |seen: &Evidence<Frames>| seen.case.truth.corruption.is_some();
    frames::subject("frame-pointers", walk)
        .known_defect(
            "needs-records",
            "missing-frame",
            "it follows only frame pointers",
            lacks_record,
        )
        .known_defect(
            "trusts-stack",
            "bogus-frame",
            "it does not look at the code",
            is_corrupt,
        )
}

fn main() {
    walker().check().assert_clean();
}

#[test]
fn walks_every_stack() {
    main();
}
