//! Each twin against its real subject, on the whole enumeration and the default random cases.

use understudy::bitfield::Bitfield;
use understudy::internal::{answers, cases, in_scope, replies};
use understudy::patch::{Patch, Patching};
use understudy::{Reply, Subject};
use understudy_model::bitfield::twins;
use understudy_model::patch::{Abi, openmpi_twin};

fn loader_agrees(
    spec: &str,
    twin: fn(&understudy::bitfield::Case) -> Option<understudy::bitfield::Load>,
) {
    for subject in Subject::<Bitfield>::named(spec).unwrap() {
        let cases: Vec<_> = cases::<Bitfield>(1, None)
            .filter(|case| in_scope(&subject, case))
            .collect();
        assert!(cases.len() > 100_000);
        for (case, real) in cases.iter().zip(answers(&subject, &cases).unwrap()) {
            assert_eq!(twin(case), real, "{case:#?}");
        }
    }
}

#[test]
fn libbpf() {
    loader_agrees("libbpf", twins::libbpf);
}

#[test]
fn aya() {
    loader_agrees("aya", twins::aya);
}

#[test]
fn cilium_ebpf_0_9() {
    loader_agrees("cilium-ebpf@0.9", twins::cilium_ebpf_0_9);
}

#[test]
fn cilium_ebpf_0_11() {
    loader_agrees("cilium-ebpf@0.11", twins::cilium_ebpf);
}

#[test]
fn openmpi_byte_for_byte() {
    let by_address = |patch: Option<Patch>| {
        let mut writes = patch?.writes().to_vec();
        writes.sort_by_key(|write| write.address);
        Some(writes)
    };
    let is_supported = |abi: &Abi| !matches!(abi, Abi::Riscv64 | Abi::Arm | Abi::Thumb);
    for subject in Subject::<Patching>::named("openmpi").unwrap() {
        // The twin knows the bytes, and not the steps.
        let cases: Vec<_> = cases::<Patching>(1, None)
            .filter(|case| {
                in_scope(&subject, case) && case.context.live.is_none() && is_supported(&case.abi)
            })
            .collect();
        let mut compared = Vec::new();
        for (case, real) in cases.iter().zip(replies(&subject, &cases).unwrap()) {
            let real = match real {
                Reply::Skipped(reason) => {
                    assert_eq!(reason, "the patcher itself is at that address");
                    continue;
                }
                Reply::Answer(patch) => Some(patch),
                _ => None,
            };
            assert_eq!(
                by_address(openmpi_twin::patch(case)),
                by_address(real),
                "{case:#x?}"
            );
            compared.push(case.abi);
        }
        for abi in Abi::ALL.iter().filter(|abi| is_supported(abi)) {
            assert!(compared.iter().filter(|other| *other == abi).count() > 1000);
        }
    }
}
