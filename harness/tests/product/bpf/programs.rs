//! What is found in each program of `programs.c`, and what is not.

use super::{causes_of, check, compile, verdicts_of, with_programs};
use crate::sandbox::{fixture, items, text};

const WITH_LIBBPF: [&str; 26] = [
    "by_part_of_setting not-in-kernel",
    "by_setting not-in-kernel",
    "by_version not-in-kernel",
    "direct_of_bitfield access-of-another-size",
    "elements another-size",
    "end_of_copy outside-the-copy",
    "grown another-size",
    "guard_by_variable not-in-kernel",
    "guard_into_global not-in-kernel",
    "guard_of_another not-in-kernel",
    "in_callback not-in-kernel",
    "int128 over-8-bytes",
    "into_event another-size",
    "mask stale-mask",
    "masked_write stale-mask",
    "missing_enumerator not-in-kernel",
    "missing_type not-in-kernel",
    "now_bitfield now-a-bitfield",
    "other_sign another-sign",
    "packed past-the-end",
    "renamed not-in-kernel",
    "shrunk another-size",
    "stride_in_loop stale-stride",
    "stride_in_member stale-stride",
    "stride_of_pointer stale-stride",
    "two_candidates ambiguous",
];

#[test]
fn each_mistake_is_found_and_nothing_else_however_it_is_compiled() {
    let sandbox = with_programs();
    for options in [
        &["-mcpu=v1"][..],
        &["-mcpu=v3"],
        &["-mcpu=v4"],
        &["-O1"],
        &["-Os"],
    ] {
        compile(
            &sandbox,
            &fixture("bitfield/programs.c"),
            "programs.o",
            options,
        );
        sandbox.json(0, &check("programs.o --target old.btf --subject libbpf@1.8 --subject reference --subject aya"));
        let result = sandbox.json(
            1,
            &check("programs.o --target new.btf --subject libbpf@1.8"),
        );
        assert_eq!(causes_of(&result["runs"][0]), WITH_LIBBPF, "{options:?}");
    }
}

#[test]
fn big_endian_code_is_judged_by_its_own_byte_order() {
    let sandbox = with_programs();
    let big = ["-target", "bpfeb"];
    compile(
        &sandbox,
        &fixture("bitfield/programs.c"),
        "programs.o",
        &big,
    );
    sandbox.refuses(&check("programs.o --target new.btf"), "byte order");
    compile(&sandbox, &fixture("bitfield/kernel.c"), "new.btf", &big);
    let result = sandbox.json(
        1,
        &check("programs.o --target new.btf --subject reference --subject libbpf@1.8"),
    );
    let causes = causes_of(&result["runs"][0]);
    let mut wrong_here_alone = causes.iter().filter(|cause| cause.starts_with("right_"));
    // The low bits of a number that has shrunk are elsewhere.
    assert_eq!(
        wrong_here_alone.next().unwrap(),
        "right_low_bits another-size"
    );
    assert_eq!(wrong_here_alone.next(), None);
    assert!(causes.contains(&"mask stale-mask".into()));
    assert_eq!(result["runs"][1]["complete"], false);
}

#[test]
fn an_older_verifier_checks_a_global_function_that_nothing_calls() {
    let sandbox = with_programs();
    compile(
        &sandbox,
        &fixture("bitfield/kernel.c"),
        "eager.btf",
        &["-DEAGER"],
    );
    let result = sandbox.json(1, &check("programs.o --target new.btf eager.btf --program right_guard_around_global --subject reference"));
    assert_eq!(
        verdicts_of(&result["runs"][0]),
        [("right_guard_around_global", vec!["ok", "unresolved"])]
    );
}

#[test]
fn a_finding_has_the_line_both_declarations_and_the_remedy() {
    let sandbox = with_programs();
    let said = sandbox
        .run(&check(
            "programs.o --target new.btf --program renamed --subject libbpf@1.8",
        ))
        .exits(1)
        .stdout;
    for part in [
        "error[unresolved]: libbpf 1.8.0 cannot resolve `task.state`, which new lacks",
        "static __always_inline long state(void) { return BPF_CORE_READ(TASK, state); }",
        "long state;",
        "unsigned int __state;",
        "if (bpf_core_field_exists(struct task, state))",
        "affected: renamed in programs.o, on new",
    ] {
        assert!(said.contains(part), "{part}\n{said}");
    }
    let result = sandbox.json(
        1,
        &check("programs.o --target new.btf --program into_event --subject libbpf@1.8"),
    );
    let finding = &result["runs"][0]["findings"][0];
    let source = std::fs::read_to_string(text(&finding["source"]["file"])).unwrap();
    let line = source
        .lines()
        .nth(finding["source"]["line"].as_u64().unwrap() as usize - 1);
    assert_eq!(
        line,
        Some("    BPF_CORE_READ_INTO(&event.start, TASK, start);")
    );
    assert_eq!(finding["locations"][0], "task.start");
}

#[test]
fn a_finding_names_the_load_time_value_that_it_depends_on() {
    let sandbox = with_programs();
    for (program, dead, live, is_initial) in [
        ("by_setting", "use_state=0", "use_state=true", false),
        (
            "by_part_of_setting",
            "config.level=0",
            "config.level=0x3",
            true,
        ),
        (
            "by_version",
            "LINUX_KERNEL_VERSION=5.14.0",
            "LINUX_KERNEL_VERSION=5.13.19",
            true,
        ),
    ] {
        let line = format!("programs.o --target new.btf --subject reference --program {program}");
        let free = sandbox.json(1, &check(&line));
        assert_eq!(verdicts_of(&free["runs"][0])[0].1, ["unresolved?"]);
        let note = text(&free["runs"][0]["findings"][0]["notes"][0]);
        assert!(
            note.contains(&format!("dead with `--set {dead}`")),
            "{note}"
        );
        assert_eq!(
            !note.contains("cannot run with the object's defaults"),
            is_initial,
            "{note}"
        );

        sandbox.json(0, &check(&format!("{line} --set {dead}")));
        let certain = sandbox.json(1, &check(&format!("{line} --set {dead} --set new:{live}")));
        assert_eq!(verdicts_of(&certain["runs"][0])[0].1, ["unresolved"]);
    }
}

#[test]
fn each_loader_is_judged_by_what_it_does() {
    let sandbox = with_programs();
    sandbox.run(&["setup", "cilium-ebpf@0.11"]).exits(0);
    // It cannot open the object, which is no verdict on the programs.
    let unopened = sandbox.json(
        3,
        &check("programs.o --target old.btf --subject cilium-ebpf@0.11"),
    );
    assert!(text(&unopened["runs"][0]["incomplete"][0]).contains("cannot open programs.o"));

    compile(
        &sandbox,
        &fixture("bitfield/programs.c"),
        "programs.o",
        &["-DWITHOUT_WEAK"],
    );
    let result = sandbox.json(
        1,
        &check("programs.o --target new.btf --subject cilium-ebpf@0.11 --subject aya"),
    );
    let cilium = causes_of(&result["runs"][0]);
    for cause in [
        "packed wrong-load",
        "direct_of_shrunk another-size",
        "direct_of_bitfield now-a-bitfield",
        "guarded_enumerator moved-jumps",
    ] {
        assert!(cilium.contains(&cause.into()), "{cause}: {cilium:?}");
    }
    let crashes = items(&result["runs"][1]["findings"])
        .iter()
        .filter(|finding| finding["rule"] == "crash");
    let crashes = Vec::from_iter(crashes.map(|finding| text(&finding["locations"][0])));
    assert_eq!(crashes, ["task.is_idle"]);
    assert!(verdicts_of(&result["runs"][1]).contains(&("right_guarded", vec!["blocked"])));
}
