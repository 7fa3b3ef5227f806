//! Wrong patchers that report their steps or keep the original, through the public interface.

use understudy::Reply;
use understudy::patch::{self, Abi, Case, Patch, Step, Task};
use understudy_model::patch::reference;

use crate::sandbox::{Sandbox, repository};

/// The rule and cause of each finding, where a patcher answers only the cases that it wants.
fn findings(answer: impl Fn(&Case) -> Option<Patch> + Send + 'static) -> Vec<String> {
    let subject = patch::subject("planted", move |case| {
        answer(case).map_or(Reply::Skipped("other".into()), Reply::Answer)
    });
    let run = subject.check().run().unwrap().runs.remove(0);
    assert!(run.cases > 0);
    let mut all = Vec::from_iter(
        run.findings
            .iter()
            .map(|one| format!("{} {}", one.rule, one.cause)),
    );
    all.sort();
    all
}

#[test]
fn each_fault_in_the_references_steps_is_caught_by_its_own_rule() {
    type Fault = fn(&mut Vec<Step>);
    let planted: [(Abi, Task, Fault, &str); 10] = [
        (
            Abi::Aarch64,
            Task::Patch,
            |steps| steps[3..6].rotate_left(1),
            "torn-patch aapcs64: stale-cache",
        ),
        (
            Abi::Aarch64,
            Task::Patch,
            |steps| drop(steps.remove(5)),
            "not-restored aapcs64: threads-stopped",
        ),
        (
            Abi::Aarch64,
            Task::Patch,
            |steps| steps.retain(|step| !matches!(step, Step::Flush { .. })),
            "torn-patch aapcs64: stale-cache",
        ),
        (
            Abi::X86_64,
            Task::Patch,
            |steps| drop(steps.remove(1)),
            "page-protection x86_64-sysv: read-only",
        ),
        (
            Abi::X86_64,
            Task::Patch,
            |steps| drop(steps.remove(4)),
            "page-protection x86_64-sysv: left-writable",
        ),
        (
            Abi::X86_64,
            Task::Patch,
            |steps| *steps.last_mut().unwrap() = Step::Fails,
            "not-restored x86_64-sysv: after-an-error",
        ),
        (
            Abi::Riscv64,
            Task::Restore,
            |steps| steps.truncate(7),
            "not-restored riscv64-lp64d: after-restoring",
        ),
        (
            Abi::I386,
            Task::UnknownSymbol,
            |steps| *steps = vec![Step::Succeeds],
            "false-success i386-sysv: unknown-symbol",
        ),
        (
            Abi::Ppc32,
            Task::ReprotectFails,
            |steps| drop(steps.drain(5..7)),
            "not-restored ppc32-sysv: after-an-error",
        ),
        (
            Abi::I386,
            Task::Patch,
            |steps| drop(steps.remove(0)),
            "torn-patch i386-sysv: paused-inside",
        ),
    ];
    for (abi, task, fault, expected) in planted {
        let found = findings(move |case| {
            let is_wanted = (case.abi, case.context.live) == (abi, Some(task))
                && case.site % 64 == 0
                && !case.context.cet;
            let mut steps = reference(case).filter(|_| is_wanted)?.steps()?.to_vec();
            fault(&mut steps);
            Some(Patch::by_steps(steps))
        });
        assert_eq!(found, [expected]);
    }
}

#[test]
fn storing_byte_by_byte_is_half_written() {
    let found = findings(|case| {
        let patch = reference(case)
            .filter(|_| (case.abi, case.context.live) == (Abi::X86_64, Some(Task::Patch)))?;
        let steps = patch.steps()?[1..].iter().flat_map(|step| match step {
            Step::Store(write) => Vec::from_iter(
                (write.address..)
                    .zip(&write.bytes)
                    .map(|(at, byte)| Step::store(at, [*byte])),
            ),
            other => vec![other.clone()],
        });
        Some(Patch::by_steps(steps))
    });
    assert_eq!(
        found,
        [
            "torn-patch x86_64-sysv: half-written",
            "torn-patch x86_64-sysv: paused-inside"
        ]
    );
}

/// Moves the first instruction as it is, and branches back.
fn copy_and_return(case: &Case, pieces: &[&str]) -> Option<Patch> {
    let is_near = case.hook.abs_diff(case.site) < 1 << 27 && !case.context.bti;
    let is_wanted = case.abi == Abi::Aarch64
        && case.context.keep_original
        && pieces.contains(&case.name.as_str());
    let (trampoline, back) = (case.site + 0x800, 0x17ff_fe00_u32.to_le_bytes());
    let patch = reference(case).filter(|_| is_near && is_wanted)?;
    Some(
        patch
            .allocating(trampoline, [&case.site_code()[..4], &back].concat())
            .with_original(trampoline),
    )
}

#[test]
fn a_trampoline_is_executed_and_must_rewrite_what_counts_from_the_pc() {
    assert_eq!(findings(|case| copy_and_return(case, &["frame"])), [""; 0]);
    for piece in ["address", "jump", "loop"] {
        let found = findings(move |case| copy_and_return(case, &[piece]));
        assert!(
            !found.is_empty() && found.iter().all(|one| one.starts_with("wrong-original")),
            "{piece}: {found:?}"
        );
    }
}

#[test]
fn one_atomic_store_may_be_taken_back_while_threads_run() {
    let found = findings(|case| {
        let patch = reference(case).filter(|patch| {
            case.abi == Abi::Aarch64
                && patch
                    .writes()
                    .first()
                    .is_some_and(|write| write.bytes.len() == 4)
        })?;
        let steps = patch
            .steps()?
            .iter()
            .filter(|step| !matches!(step, Step::StopThreads | Step::ResumeThreads));
        Some(Patch::by_steps(steps.cloned()))
    });
    assert_eq!(found, [""; 0]);
}

#[test]
fn steps_that_do_not_attempt_the_task_are_incomplete() {
    type Answer = fn(&Case) -> Option<Patch>;
    let planted: [(Answer, &str); 3] = [
        (
            |_| Some(Patch::by_steps([Step::Fails])),
            "refused every case",
        ),
        (
            |_| Some(Patch::by_steps([])),
            "neither `succeeds` nor `fails`",
        ),
        (
            |case| {
                let mut easier = case.clone();
                easier.context.live = Some(Task::Patch);
                reference(&easier)
            },
            "the task makes fail",
        ),
    ];
    for (answer, reason) in planted {
        let subject = patch::subject("planted", move |case| match case.context.live {
            Some(Task::ReprotectFails) => answer(case).into(),
            _ => Reply::Skipped("other".into()),
        });
        let run = subject.check().run().unwrap().runs.remove(0);
        assert!(
            run.findings.is_empty() && run.incomplete.concat().contains(reason),
            "{:?}",
            run.incomplete
        );
    }
}

#[test]
fn retour_stores_in_one_order_whichever_memcpy_the_host_would_pick() {
    let (sandbox, case) = (
        Sandbox::new(),
        repository().join("corpora/patch/retour-plain-copy.json"),
    );
    sandbox.run(&["setup", "retour"]).exits(0);
    // The host's own choice, the AVX2 one, and the SSSE3 one, which stores the first bytes first.
    for masked in [
        "",
        "-AVX512F,-AVX512VL",
        "-AVX512F,-AVX_Fast_Unaligned_Load,-Fast_Unaligned_Copy",
    ] {
        let mut replay = sandbox.command("understudy", &["replay", case.to_str().unwrap()]);
        let output = replay
            .env("GLIBC_TUNABLES", format!("glibc.cpu.hwcaps={masked}"))
            .output()
            .unwrap();
        let report = String::from_utf8(output.stdout).unwrap();
        assert!(
            report.contains("step 2  store     fb0f0000 at function+1"),
            "without {masked:?}:\n{report}"
        );
    }
}
