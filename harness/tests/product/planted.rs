//! Each rule has a deliberately wrong subject here, which the search must catch by that rule.

use understudy::bitfield::{self, Load};
use understudy::cgroup::{self, Access, Duty, Errno, Stage};
use understudy::internal::Search;
use understudy::patch::{self, Abi, Patch};
use understudy::{Reply, Report};
use understudy_model::bitfield::algorithms;
use understudy_model::cgroup::race::{self, Ending};
use understudy_model::patch::isa::{aarch64, ppc, x86};
use understudy_model::patch::reference;

fn rules(report: &Report) -> Vec<&str> {
    let mut rules: Vec<&str> = report.runs[0]
        .findings
        .iter()
        .map(|finding| finding.rule.as_str())
        .collect();
    rules.dedup();
    rules
}

#[test]
fn a_default_check_finds_the_realistic_bugs() {
    let bugs = crate::bugs::all();
    assert!(
        bugs.iter()
            .filter(|bug| bug.name != crate::bugs::NONE)
            .count()
            >= 50
    );
    let surprises = bugs
        .iter()
        .filter(|bug| (bug.hunt)(Search::Check).is_some() == (bug.name == crate::bugs::NONE));
    // That one needs two events between two calls of the last of four tries.
    assert_eq!(
        Vec::from_iter(surprises.map(|bug| (bug.suite, bug.name))),
        [("cgroup", "enodev-unhandled")]
    );
}

#[test]
fn every_bitfield_rule_can_fire_alone() {
    type Loader = fn(&bitfield::Case) -> Option<Load>;
    let planted: [(&str, Loader); 7] = [
        ("wrong-value", |case| {
            algorithms::reference(case.field()).map(|load| Load {
                signed: case.program_field().signed,
                ..load
            })
        }),
        ("wrong-value", |case| {
            algorithms::reference(case.field()).map(|load| Load {
                right_shift: load.right_shift.max(1),
                ..load
            })
        }),
        ("over-read", |case| {
            algorithms::smallest_aligned(case.field())
        }),
        ("misaligned", |case| {
            let mut field = *case.field();
            let skipped = field.bit_offset / 8;
            (field.bit_offset, field.struct_size) =
                (field.bit_offset % 8, field.struct_size - skipped);
            let unaligned = algorithms::reference(&field).map(|load| Load {
                byte_offset: load.byte_offset + skipped,
                ..load
            });
            unaligned.or(algorithms::reference(case.field()))
        }),
        ("too-wide", |case| {
            let wide = algorithms::declared_size(case.field());
            let fits = wide.byte_size == 16 && wide.byte_offset + 16 <= case.field().struct_size;
            if fits {
                Some(wide)
            } else {
                algorithms::reference(case.field())
            }
        }),
        ("refused", |case| {
            algorithms::reference(case.field()).filter(|_| case.field().bit_width != 33)
        }),
        ("refused", |case| {
            algorithms::reference(case.field()).filter(|_| case.field().is_bitfield)
        }),
    ];
    for (rule, loader) in planted {
        assert_eq!(
            rules(
                &bitfield::subject("planted", loader)
                    .check()
                    .cases(12_000)
                    .run()
                    .unwrap()
            ),
            [rule]
        );
    }
    // Only a loader of whole objects can break some rules.
    let in_objects =
        crate::bpf::loaders::BUGS.map(|(finding, _)| finding.split_once(' ').unwrap().0);
    for rule in understudy_model::bitfield::rules::ALL {
        let is_planted = planted.iter().any(|(name, _)| *name == rule.name);
        assert!(
            is_planted || in_objects.contains(&rule.name),
            "{}",
            rule.name
        );
    }
}

/// The x86-64 jump through r11 after some other instructions, where there is room and no CET.
fn after(case: &patch::Case, instructions: &[u8]) -> Option<Vec<u8>> {
    (!case.context.cet).then(|| [instructions, &x86::jump_through_r11(case.hook)].concat())
}

fn words(case: &patch::Case, words: &[u32]) -> Option<Vec<u8>> {
    (case.context.site_local_entry == 0).then(|| case.abi.cpu().byte_order().words(words))
}

#[test]
fn every_patch_rule_can_fire_alone() {
    type Encoder = fn(&patch::Case) -> Option<Vec<u8>>;
    let planted: [(&str, Abi, Encoder); 16] = [
        ("wrong-target", Abi::X86_64, |case| {
            (!case.context.cet).then(|| x86::jump_relative(case.site, case.hook))
        }),
        // lis and addi, without the carry.
        ("wrong-target", Abi::Ppc32, |case| {
            words(
                case,
                &[
                    0x3d60_0000 | (case.hook >> 16) as u32,
                    0x396b_0000 | u32::from(case.hook as u16),
                    0x7d69_03a6,
                    0x4e80_0420,
                ],
            )
        }),
        // adrp from the distance between the addresses, not between their pages.
        ("wrong-target", Abi::Aarch64, |case| {
            let pages = (case.hook as i64 - case.site as i64) >> 12;
            let adrp = 0x9000_0010 | (pages as u32 & 3) << 29 | (pages as u32 >> 2 & 0x7_ffff) << 5;
            words(
                case,
                &[
                    adrp,
                    0x9100_0210 | (case.hook as u32 & 0xfff) << 10,
                    0xd61f_0200,
                ],
            )
            .filter(|_| !case.context.bti && pages.abs() < 1 << 19)
        }),
        ("argument-clobber", Abi::X86_64, |case| {
            after(case, &[0x0c, 0x01])
        }),
        ("callee-saved-clobber", Abi::X86_64, |case| {
            after(case, &[0x31, 0xdb])
        }),
        ("stack-pointer", Abi::X86_64, |case| after(case, &[0x50])),
        ("return-address", Abi::X86_64, |case| {
            after(case, &[0x48, 0xff, 0x04, 0x24])
        }),
        ("caller-stack-write", Abi::X86_64, |case| {
            after(case, &[0x88, 0x44, 0x24, 0x08])
        }),
        // It keeps x0 below the stack pointer, where a signal's frame goes.
        ("unsafe-stack", Abi::Aarch64, |case| {
            if case.context.bti {
                return None;
            }
            let stur = 0xf81f_03e0;
            let ldur = 0xf85f_03e0;
            words(
                case,
                &[&[stur, ldur][..], &aarch64::jump_through(16, case.hook)].concat(),
            )
        }),
        ("landing-pad-site", Abi::X86_64, |case| {
            Some(x86::jump_through_r11(case.hook))
        }),
        ("landing-pad-hook", Abi::Aarch64, |case| {
            words(
                case,
                &[&[aarch64::BTI_C][..], &aarch64::jump_through(9, case.hook)].concat(),
            )
        }),
        ("shadow-stack", Abi::I386, |case| {
            Some(
                [
                    &x86::ENDBR32[..],
                    &[0x68],
                    &(case.hook as u32).to_le_bytes(),
                    &[0xc3],
                ]
                .concat(),
            )
        }),
        ("toc", Abi::Ppc64ElfV1, |case| {
            words(case, &ppc::jump_through(case.abi.cpu(), 11, case.hook))
        }),
        ("r12-global-entry", Abi::Ppc64ElfV2, |case| {
            words(case, &ppc::jump_through(case.abi.cpu(), 11, case.hook))
        }),
        ("false-success", Abi::I386, |case| {
            (case.context.allocations == Some(0)).then(Vec::new)
        }),
        ("overrun", Abi::X86_64, |case| after(case, &[])),
    ];
    for (rule, abi, encode) in planted {
        let subject = patch::subject("planted", move |case| {
            let fits = |bytes: &Vec<u8>| {
                rule == "overrun" || case.context.site_len >= Some(bytes.len() as u64)
            };
            match encode(case).filter(fits) {
                _ if case.abi != abi => Reply::Skipped("another ABI".into()),
                bytes => bytes
                    .map(|bytes| Patch::new(case.site, bytes))
                    .or_else(|| reference(case))
                    .into(),
            }
        });
        assert_eq!(
            rules(&subject.check().cases(8000).run().unwrap()),
            [rule],
            "{abi}"
        );
    }
    let in_hooks = [
        "branch-into-patch",
        "torn-patch",
        "wrong-original",
        "page-protection",
        "not-restored",
    ];
    let covered = Vec::from_iter(planted.iter().map(|(name, ..)| *name).chain(in_hooks));
    assert!(
        understudy_model::patch::rules::ALL
            .iter()
            .all(|rule| covered.contains(&rule.name))
    );
}

#[test]
fn a_write_far_from_the_function_is_an_overrun_wherever_it_is() {
    for address in [0, 0x5b00_0000, 0xffff_fffe, u64::MAX - 1] {
        let subject = patch::subject("planted", move |case| {
            reference(case)
                .filter(|patch| patch.steps().is_none())
                .map(|patch| patch.and(address, [0; 4]))
        });
        assert!(
            rules(&subject.check().cases(100).run().unwrap()).contains(&"overrun"),
            "{address:#x}"
        );
    }
}

#[test]
fn a_patcher_may_report_only_the_bytes_that_have_changed() {
    let changes_of = |case: &patch::Case| {
        let whole =
            reference(case).filter(|patch| patch.steps().is_none() && patch.writes().len() == 1)?;
        let write = &whole.writes()[0];
        let old = case.site_code();
        let is_new = |(address, byte): &(u64, u8)| old[(address - case.site) as usize] != *byte;
        let new = Vec::from_iter((write.address..).zip(write.bytes.clone()).filter(is_new));
        let mut changes = Patch::default();
        for run in new.chunk_by(|one, next| one.0 + 1 == next.0) {
            changes = changes.and(run[0].0, Vec::from_iter(run.iter().map(|(_, byte)| *byte)));
        }
        Some(changes)
    };
    let is_shortened = |case: &patch::Case| {
        let pair = changes_of(case).zip(reference(case));
        pair.is_some_and(|(changes, whole)| {
            changes.writes().last().unwrap().span().end() < whole.writes()[0].span().end()
        })
    };
    let mut cases = understudy::internal::cases::<patch::Patching>(0, Some(20_000));
    assert!(cases.any(|case| is_shortened(&case)));
    let check = patch::subject("differences", changes_of).check();
    check.cases(20_000).assert_clean();
}

#[test]
fn the_reference_patcher_refuses_only_a_function_that_is_too_short() {
    for mut case in understudy::internal::cases::<patch::Patching>(0, None)
        .filter(|case| case.context.live.is_none())
    {
        let (answer, len) = (reference(&case), case.context.site_len.take().unwrap());
        let unlimited = reference(&case).unwrap();
        assert_eq!(
            answer.is_some(),
            unlimited.writes()[0].span().end() <= case.site + len,
            "{case:x?}"
        );
        assert_eq!(case.check(), Ok(()));
    }
}

#[test]
fn every_rule_for_cgroup_protocols_can_fire_alone() {
    type Protocol = fn(&mut Stage) -> bool;
    let planted: [(&str, Duty, Protocol); 4] = [
        // An empty list is taken to mean that rmdir will work.
        ("false-deleted", Duty::Delete, |stage| {
            let is_empty = stage
                .read_to_string(stage.cgroup().join("cgroup.procs"))
                .is_ok_and(|list| list.is_empty());
            race::reference(stage) == Ending::Returns(true) || is_empty
        }),
        ("false-moved", Duty::Move, |stage| {
            let opened = stage.open(stage.cgroup().join("cgroup.procs"), Access::Write);
            opened
                .map(|procs| stage.write_to(procs, stage.pid().to_string()))
                .is_ok()
        }),
        ("needless-failure", Duty::Delete, |stage| {
            stage.rmdir(stage.cgroup()).is_ok()
        }),
        ("crash", Duty::Delete, |stage| {
            while stage
                .rmdir(stage.cgroup())
                .is_err_and(|refusal| refusal.errno == Errno::EBUSY)
            {}
            true
        }),
    ];
    for (rule, duty, protocol) in planted {
        let cases = if rule == "crash" { 60 } else { 4000 };
        assert_eq!(
            rules(
                &cgroup::subject("planted", duty, protocol)
                    .check()
                    .cases(cases)
                    .run()
                    .unwrap()
            ),
            [rule]
        );
    }
}
