use understudy_model::frames::oracle::{self, judge};
use understudy_model::frames::row::Recovered;
use understudy_model::frames::shadow::Call;
use understudy_model::frames::{Arch, Backtrace, Corruption, Registers, Sample, Stack, slot};

const STACK: u64 = 0x9000;
const STALE: u64 = 0x700;
/// Close to the first caller, and lying in the stack.
const LEFT_OVER: u64 = 0x104;

/// Its callers are 0x100, 0x200 and 0x300, and their saved registers hold 7.
fn sample(arch: Arch) -> Sample {
    let mut registers = Registers::new(arch);
    (registers.slots[slot::SP], registers.slots[slot::LINK]) = (STACK, STALE);
    let calls = [0x300, 0x200, 0x100].map(|pc| {
        let mut call = Call([7; slot::SCRATCH]);
        (call.0[slot::SP], call.0[slot::LINK]) = (STACK + 16, pc);
        call
    });
    let stack = Stack::new(STACK, [0, LEFT_OVER, 0].map(u64::to_le_bytes).concat());
    Sample::new(registers, stack, [].into(), &calls, true)
}

fn faults(sample: &Sample, backtrace: &Backtrace) -> String {
    let faults = judge(sample, backtrace).unwrap().faults;
    Vec::from_iter(
        faults
            .iter()
            .map(|fault| format!("{} {} {}", fault.rule.name, fault.kind, fault.depth)),
    )
    .join(", ")
}

#[test]
fn each_frame_is_matched_or_named() {
    let signed = 1 << 50 | 0x200;
    for (callers, expected) in [
        (&[0x100, 0x200, 0x300, 0][..], ""),
        (&[0x100, 0x200], "missing-frame stops 2"),
        (&[0x300], "missing-frame skips 0"),
        (&[0x200], "missing-frame skips 0, missing-frame stops 2"),
        (&[0x100, 0x100, 0x200, 0x300], "duplicate-frame repeats 1"),
        (&[0x100, 0x200, 0x100, 0x300], "bogus-frame no-caller 2"),
        (&[0x100, signed, 0x300], "wrong-return-address signature 1"),
        (&[0x100, 0x208, 0x2f8], "wrong-return-address near 1"),
        (&[0x100, 0x20c, 0x200, 0x300], "bogus-frame no-caller 1"),
        (&[LEFT_OVER, 0x100, 0x200, 0x300], "bogus-frame no-caller 0"),
        (&[STALE, 0x100, 0x200, 0x300], "bogus-frame stale-link 0"),
        (&[0x100, STALE, 0x200, 0x300], "bogus-frame no-caller 1"),
        (
            &[0x100, 0x200, 0x300, STACK + 8],
            "bogus-frame stack-address 3",
        ),
    ] {
        assert_eq!(
            faults(
                &sample(Arch::Aarch64),
                &Backtrace::new(callers.iter().copied())
            ),
            expected,
            "{callers:x?}"
        );
    }
    assert_eq!(
        faults(&sample(Arch::Arm), &Backtrace::new([0x101, 0x200, 0x300])),
        ""
    );
}

#[test]
fn stopping_early_has_three_excuses_and_is_never_exact() {
    let (whole, short) = (sample(Arch::Aarch64), Backtrace::new([0x100, 0x200]));
    let [mut corrupt, mut shallow, mut deeper] = [(); 3].map(|()| whole.clone());
    (
        corrupt.truth.corruption,
        shallow.depth_max,
        deeper.truth.goes_on,
    ) = (Some(Corruption::Cycle), 2, true);
    for (sample, backtrace) in [
        (&whole, &short.clone().unsure()),
        (&corrupt, &short),
        (&shallow, &short),
    ] {
        assert!(
            judge(sample, backtrace)
                .is_ok_and(|judgement| judgement.faults.is_empty() && !judgement.is_exact)
        );
    }
    let long = Backtrace::new([0x100, 0x200, 0x300, 0x400]);
    assert_eq!(
        [&deeper, &whole].map(|sample| judge(sample, &long).unwrap().is_exact),
        [true, false]
    );
}

#[test]
fn restored_registers_are_judged() {
    let (sample, right) = (sample(Arch::Aarch64), Backtrace::new([0x100, 0x200, 0x300]));
    assert_eq!(
        faults(
            &sample,
            &right
                .clone()
                .restoring("sp", STACK + 16)
                .restoring("x19", 7)
        ),
        ""
    );
    let wrong = right
        .clone()
        .restoring("sp", 7)
        .restoring("x19", 8)
        .restoring("x20", 8);
    assert_eq!(
        faults(&sample, &wrong),
        "wrong-stack-pointer restored 0, wrong-saved-register restored 0"
    );
    assert!(judge(&sample, &right.restoring("x0", 0)).is_err());
}

#[test]
fn a_table_may_give_up_only_a_saved_register() {
    let truth = Call([7; slot::SCRATCH]);
    let rules = [
        (0, "wrong-saved-register"),
        (18, "wrong-saved-register"),
        (slot::SP, "wrong-stack-pointer"),
        (slot::LINK, "wrong-return-address"),
    ];
    for (slot, rule) in rules {
        let (bit, mut other) = (1 << slot, truth);
        other.0[slot] = 8;
        let wrong = |call, unreadable, undefined| {
            oracle::wrong_slots(
                &truth,
                &Recovered {
                    call,
                    unreadable,
                    undefined,
                },
            )
        };
        let given_up = if slot < slot::SP { 0 } else { bit };
        assert_eq!([wrong(truth, 0, 0), wrong(other, 0, 0)], [0, bit]);
        for call in [truth, other] {
            assert_eq!([wrong(call, bit, 0), wrong(call, 0, bit)], [bit, given_up]);
        }
        assert_eq!(
            Vec::from_iter(oracle::rules_of(bit).map(|(rule, slots)| (rule.name, slots))),
            [(rule, bit)]
        );
    }
}
