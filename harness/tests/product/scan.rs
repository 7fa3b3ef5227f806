//! `bitfield scan` on what real compilers and a real kernel hold.

use std::process::Command;

use serde_json::Value;
use understudy::internal::{find_program, run};

use crate::sandbox::{Sandbox, fixture, items, locations, text};

fn compile(sandbox: &Sandbox, target: &str, source: &str) {
    let clang = find_program("clang", "clang-19").unwrap();
    run(Command::new(clang)
        .args([
            "-target", target, "-g", "-O2", "-c", source, "-o", "input.o",
        ])
        .current_dir(sandbox.path("")))
    .unwrap();
}

fn run_of<'a>(result: &'a Value, spec: &str) -> &'a Value {
    items(&result["runs"])
        .iter()
        .find(|run| run["spec"] == spec)
        .unwrap()
}

#[test]
fn clangs_objects_in_both_byte_orders() {
    let sandbox = Sandbox::set_up();
    compile(&sandbox, "bpfel", &fixture("bitfields.c"));
    let result = sandbox.json(1, &["bitfield", "scan", "input.o"]);
    let specs: Vec<&str> = items(&result["runs"])
        .iter()
        .map(|run| text(&run["spec"]))
        .collect();
    assert_eq!(
        specs[..6],
        [
            "libbpf@1.1.2",
            "libbpf@1.5.0",
            "libbpf@1.8.0",
            "aya@0.3.0",
            "cilium-ebpf@0.9.1",
            "cilium-ebpf@0.11.0"
        ]
    );
    let (libbpf, cilium) = (
        run_of(&result, "libbpf@1.5.0"),
        run_of(&result, "cilium-ebpf@0.11.0"),
    );
    assert_eq!(locations(libbpf, "wrong-value"), [""; 0]);
    assert_eq!(
        locations(libbpf, "too-wide"),
        ["int128.low", "int128.negative", "int128.top"]
    );
    for name in ["tx_rate.flags", "short_tail.last", "one_byte.low"] {
        assert!(locations(libbpf, "over-read").contains(&name), "{name}");
    }
    for name in [
        "tx_rate.flags",
        "bit_34.across",
        "straddle.in_2",
        "packed_member.squeezed",
    ] {
        assert!(locations(cilium, "wrong-value").contains(&name), "{name}");
    }
    assert!(
        locations(run_of(&result, "cilium-ebpf@0.9.1"), "wrong-value").contains(&"after_char.b")
    );
    let unreadable: Vec<&str> = items(&result["information"][0]["locations"])
        .iter()
        .map(text)
        .collect();
    assert!(
        ["bit_34.across", "tx_rate.flags", "int128.huge"]
            .iter()
            .all(|name| unreadable.contains(name))
            && !unreadable.contains(&"straddle.in_8")
    );
    sandbox
        .run(&["bitfield", "scan", "input.o", "--subject", "reference"])
        .exits(0);

    compile(&sandbox, "bpfeb", &fixture("bitfields.c"));
    let big = sandbox.json(1, &["bitfield", "scan", "input.o"]);
    assert_eq!(
        (
            &run_of(&big, "libbpf@1.5.0")["cases"],
            &run_of(&big, "cilium-ebpf@0.11.0")["cases"]
        ),
        (&0.into(), &cilium["cases"])
    );
    assert!(
        locations(run_of(&big, "cilium-ebpf@0.11.0"), "wrong-value").contains(&"tx_rate.flags")
    );
}

#[test]
fn a_known_defect_fails_a_scan_unless_the_baseline_lists_that_field() {
    let sandbox = Sandbox::new();
    let scan = ["bitfield", "scan", "input.o", "--subject", "aya"];
    let old = "struct old { int f : 3; } __attribute__((packed)) a;";
    compile(&sandbox, "bpfel", sandbox.write("input.c", old));
    let first = sandbox.json(1, &scan);
    assert_eq!(first["runs"][0]["findings"][0]["known"], true);
    sandbox
        .run(&["replay", text(&first["runs"][0]["findings"][0]["replay"])])
        .exits(1);
    let with_baseline = [
        &scan[..],
        &["--baseline", sandbox.write("base.json", first.to_string())],
    ]
    .concat();
    sandbox.json(0, &with_baseline);

    compile(
        &sandbox,
        "bpfel",
        sandbox.write(
            "input.c",
            format!("{old} {}", old.replace("old", "new").replace(" a;", " b;")),
        ),
    );
    let result = sandbox.json(1, &with_baseline);
    let failing: Vec<_> = items(&result["runs"][0]["findings"])
        .iter()
        .filter(|finding| finding["fails"] == true)
        .collect();
    assert_eq!(
        (failing.len(), &failing[0]["locations"]),
        (1, &serde_json::json!(["new.f"]))
    );
}

#[test]
fn debians_kernel_has_six_fields_that_cilium_ebpf_misreads() {
    let sandbox = Sandbox::set_up();
    let (vmlinux, modules) = crate::kernel::fetch(&sandbox.path(""));
    let vmlinux = vmlinux.to_str().unwrap();
    let modules: Vec<&str> = modules.iter().map(|path| path.to_str().unwrap()).collect();
    sandbox.refuses(&["bitfield", "scan", modules[0]], "--base");

    let result = sandbox.json(
        1,
        &[
            &["bitfield", "scan", "--base", vmlinux, vmlinux],
            &modules[..],
        ]
        .concat(),
    );
    let misread = [
        "dmub_cmd_PLAT_54186_wa.flip_params.vmid",
        "gct_r10_timing_info.hblank_lo",
        "gct_r10_timing_info.vblank_lo",
        "gct_r10_timing_info.vsync_pulse_width_lo",
        "gve_tx_metadata_dqo.path_hash",
        "ieee80211_tx_rate.flags",
    ];
    // An update of the kernel may bring a few more.
    let found = locations(run_of(&result, "cilium-ebpf@0.11.0"), "wrong-value");
    assert!(
        misread.iter().all(|field| found.contains(field)) && found.len() <= 2 * misread.len(),
        "{found:?}"
    );
    assert!(locations(run_of(&result, "libbpf@1.5.0"), "over-read").contains(&"orc_entry.sp_reg"));
    for run in items(&result["runs"]) {
        assert!(run["cases"].as_u64() > Some(11_000));
        assert!(
            items(&run["findings"])
                .iter()
                .all(|finding| finding["known"] == true),
            "{}",
            run["subject"]
        );
    }
}

#[test]
fn a_struct_is_tried_beside_a_function_of_its_name() {
    let sandbox = Sandbox::set_up();
    let scan = |status, subject| {
        sandbox.json(
            status,
            &["bitfield", "scan", "input.o", "--subject", subject],
        )
    };
    let build = |function: &str| {
        let record = "struct lookup { unsigned port, family : 4; };";
        sandbox.write(
            "input.c",
            format!("{record} int {function}(struct lookup *it) {{ return it->port; }}"),
        );
        compile(&sandbox, "bpfel", "input.c");
    };
    build("other");
    scan(0, "cilium-ebpf@0.9.1");
    build("lookup");
    scan(0, "cilium-ebpf@0.11");
    let run = &scan(1, "cilium-ebpf@0.9.1")["runs"][0];
    assert_eq!(locations(run, "refused"), ["lookup.port"]);
    assert_eq!(run["findings"][0]["defect"], "namesake");
    assert_eq!(run["cases"], 1);
}
