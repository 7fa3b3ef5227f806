//! Subjects that have no public package. `./dev test` runs these when `UNDERSTUDY_SOURCES` is set.

use understudy::Subject;
use understudy::frames::Frames;
use understudy::gds::Gds;
use understudy::internal::{answers, cases, gator_records, in_scope};
use understudy_model::cpu::Span;
use understudy_model::frames::gator_twin::{self, Build, Interrupt, Mode, Record};
use understudy_model::gds::helpers::samples_twin;

use crate::frames::accuracy::{builds, cell, check};
use crate::sandbox::Sandbox;

fn gator() -> Subject<Frames> {
    Subject::named("gator").unwrap().remove(0)
}

#[test]
#[ignore = "needs gator_backtrace.c in UNDERSTUDY_SOURCES"]
fn gator_and_its_twin_agree_on_generated_and_real_programs() {
    let gator = gator();
    let samples =
        Vec::from_iter(cases::<Frames>(1, Some(100_000)).filter(|sample| in_scope(&gator, sample)));
    assert!(
        samples
            .iter()
            .filter(|sample| sample.truth.corruption.is_some())
            .count()
            > 10_000
    );
    for (sample, real) in samples.iter().zip(answers(&gator, &samples).unwrap()) {
        assert_eq!(gator_twin::backtrace(sample), real, "{sample:x?}");
    }
    let sandbox = Sandbox::new();
    for (name, command_line) in builds()
        .into_iter()
        .filter(|(name, _)| !name.starts_with("x86"))
    {
        let runs = check(&sandbox, &command_line, &["gator", "gator-twin"]).runs;
        assert_eq!(cell(&runs[0]), cell(&runs[1]), "{name}");
    }
}

#[test]
#[ignore = "needs gator_backtrace.c in UNDERSTUDY_SOURCES"]
fn they_agree_on_kernel_paths_depths_cookies_and_framing() {
    let mut random = fastrand::Rng::with_seed(1);
    let interrupts = Vec::from_iter(cases::<Frames>(2, Some(40_000)).filter_map(|mut sample| {
        let mut interrupt = Interrupt::of(&sample)?;
        let is_64_bit = Build::ALL[interrupt.build].is_64_bit;
        interrupt.build = random.choice(Vec::from_iter(
            (0..Build::ALL.len()).filter(|other| Build::ALL[*other].is_64_bit == is_64_bit),
        ))?;
        let callers =
            Vec::from_iter((0..random.usize(..40)).map(|_| 0x40_0000 + random.u64(..0x400)));
        interrupt.mode = random.choice([
            Mode::Unknown,
            Mode::Kernel(callers),
            interrupt.mode.clone(),
            interrupt.mode,
        ])?;
        (interrupt.depth, interrupt.handler) =
            (random.choice([0, 1, 2, 3, 31, 32, 33, 128])?, 0x40_0201);
        (interrupt.unwinds_kernel, interrupt.has_room) = (random.bool(), random.u8(..10) > 0);
        interrupt.files = vec![
            Span::new(0x40_0000, random.u64(..0x180)),
            Span::new(0x40_0180, random.u64(..0x180)),
        ];
        // Any word of the stack may point anywhere into it.
        for _ in 0..random.usize(..8) {
            let (len, stack) = (sample.arch().word_size() as usize, &mut sample.stack);
            let (place, target) = (
                random.usize(..stack.bytes.len() / len) * len,
                stack.address + random.u64(..stack.bytes.len() as u64),
            );
            stack.bytes[place..][..len]
                .copy_from_slice(&(target & !random.choice([0, 3])?).to_le_bytes()[..len]);
        }
        Some((interrupt, sample.stack))
    }));
    let real = gator_records(&gator(), &interrupts).unwrap();
    for ((interrupt, stack), real) in interrupts.iter().zip(&real) {
        assert_eq!(interrupt.records(stack), *real, "{interrupt:x?}");
    }
    let in_module = |records: &Vec<Record>| {
        records.len() == 34
            && records
                .iter()
                .any(|one| matches!(one, Record::Frame(_, 2, true)))
    };
    assert!(real.iter().any(in_module) && real.iter().any(Vec::is_empty));
}

#[test]
#[ignore = "needs gator_backtrace.c in UNDERSTUDY_SOURCES"]
fn a_new_bug_in_gator_does_not_hide_behind_the_known_ones() {
    let (sandbox, folder) = (Sandbox::new(), std::env::var("UNDERSTUDY_SOURCES").unwrap());
    let source = std::fs::read_to_string(format!("{folder}/gator_backtrace.c")).unwrap();
    let check = |status, text: &str| {
        drop(
            sandbox
                .run(&[
                    "check",
                    "--subject",
                    &format!("gator={}", sandbox.write("g.c", text)),
                ])
                .exits(status),
        )
    };
    check(0, &source);
    for (old, new) in [
        ("gator_add_trace(cpu, lr);", ""),
        ("fp < sp", "fp <= sp"),
        ("bufcurr.lr2_32", "bufcurr.fp_32"),
        ("depth--", "(depth >>= 7)"),
    ] {
        check(1, &source.replacen(old, new, 1));
    }
}

#[test]
#[ignore = "needs cufile_sample_utils.h in UNDERSTUDY_SOURCES"]
fn the_cufile_samples_and_their_twin_agree() {
    let samples = Subject::<Gds>::named("cufile-samples")
        .unwrap()
        .remove(0)
        .version("");
    let tasks = Vec::from_iter(cases::<Gds>(1, Some(10_000)));
    for (case, real) in tasks.iter().zip(answers(&samples, &tasks).unwrap()) {
        assert_eq!(
            Some(&samples_twin::perform(case.task().unwrap())),
            real.unwrap().answer(),
            "{case:?}"
        );
    }
    crate::reports::compare(&samples.check().run().unwrap());
}

#[test]
#[ignore = "needs cufile_sample_utils.h in UNDERSTUDY_SOURCES"]
fn a_new_bug_in_the_samples_is_found_and_a_fixed_one_is_missed() {
    let (sandbox, folder) = (Sandbox::new(), std::env::var("UNDERSTUDY_SOURCES").unwrap());
    let source = std::fs::read_to_string(format!("{folder}/cufile_sample_utils.h")).unwrap();
    let check = |status, old: &str, new: &str| {
        let subject = format!(
            "cufile-samples={}",
            sandbox.write("utils.h", source.replacen(old, new, 1))
        );
        sandbox.json(status, &["check", "--subject", &subject, "--cases", "2000"])["runs"][0]["absent_defects"].take()
    };
    for (old, new) in [
        ("devbuf += size", ""),
        ("fp.gcount());\n\t\t}\n\t\tbytes", "size);}bytes"),
        ("std::hex", "std::oct"),
        ("dlclose (", "("),
    ] {
        check(1, old, new);
    }
    assert!(
        check(0, "(0, rmax_)", "(0, rmax_ - 1)")
            .as_array()
            .unwrap()
            .contains(&"inclusive-bound".into())
    );
}
