//! Assembly that marks each instruction at which its rules are wrong.

use std::collections::BTreeSet;

use object::{Object, ObjectSymbol, SymbolKind};

use super::{function_of, undecided, wrong_places};
use crate::compilers::{AARCH64, ARM, X86_64};
use crate::sandbox::{Sandbox, each, items, text};

/// The places of the labels that start with a prefix.
fn marked(path: &str, prefix: &str) -> BTreeSet<String> {
    let data = std::fs::read(path).unwrap();
    let file = object::File::parse(&*data).unwrap();
    let thumb_bit = u64::from(file.architecture() == object::Architecture::Arm);
    let place = |label: object::Symbol| {
        let mut functions = file.symbols().filter(|one| one.kind() == SymbolKind::Text);
        let offset_in = |function: &object::Symbol| {
            let offset = label
                .address()
                .wrapping_sub(function.address() & !thumb_bit);
            let is_inside =
                function.section_index() == label.section_index() && offset < function.size();
            is_inside.then_some(offset)
        };
        let found =
            functions.find_map(|function| Some((function.name().unwrap(), offset_in(&function)?)));
        let (name, offset) = found.unwrap();
        format!("{name}+{offset:#x}")
    };
    let labels = file
        .symbols()
        .filter(|one| one.name().unwrap().starts_with(prefix));
    labels.map(place).collect()
}

fn finds_exactly_what_is_marked(compiler: &str, source: &str) {
    let sandbox = Sandbox::new();
    for options in ["-c", "-shared -nostdlib", "-shared -nostdlib -g -gz"] {
        let file = sandbox.build("file", &format!("{compiler} {options} scan/{source}"));
        let result = sandbox.scan(&[&file]);
        let run = &result["runs"][0];
        let expected = marked(&file, "wrong_");
        assert!(expected.len() >= 5);
        assert_eq!(
            wrong_places(run),
            expected.iter().map(String::as_str).collect(),
            "{options}"
        );
        assert!(
            each(run, "rule")
                .iter()
                .all(|rule| rule.starts_with("wrong-")),
            "{run:#}"
        );

        // The `nop` behind a call that only pushes an address never runs.
        let mut listed = undecided(&result);
        listed.remove("local_call");
        listed.remove("table");
        let expected = marked(&file, "undecided_");
        assert_eq!(
            listed,
            expected.iter().map(|place| function_of(place)).collect(),
            "{options}"
        );
    }
}

#[test]
fn on_x86_64() {
    finds_exactly_what_is_marked(X86_64, "x86_64.S");
}

#[test]
fn on_aarch64() {
    finds_exactly_what_is_marked(AARCH64, "aarch64.S");
}

#[test]
fn on_arm_and_thumb() {
    finds_exactly_what_is_marked(&format!("{ARM} -marm"), "arm.S");
    finds_exactly_what_is_marked(&format!("{ARM} -mthumb -Wa,-mthumb"), "arm.S");
}

#[test]
fn a_chosen_function_answers_for_the_code_that_it_jumps_into() {
    let sandbox = Sandbox::new();
    let file = sandbox.build("file.o", &format!("{X86_64} -c scan/x86_64.S"));
    let result = sandbox.scan(&[&file, "--function", "shares_a_way_out"]);
    assert_eq!(
        Vec::from_iter(wrong_places(&result["runs"][0])),
        ["way_out+0x0"]
    );
}

#[test]
fn stripping_a_library_changes_no_verdict() {
    let sandbox = Sandbox::new();
    for (compiler, source) in [(X86_64, "x86_64.S"), (AARCH64, "aarch64.S")] {
        let counts = ["", "-s"].map(|strip| {
            let options = format!("{compiler} -shared -nostdlib {strip} scan/{source}");
            let result = sandbox.scan(&[&sandbox.build("file", &options)]);
            let run = &result["runs"][0];
            (
                wrong_places(run).len(),
                run["cases"].clone(),
                run["judged"].clone(),
            )
        });
        assert_eq!(counts[0], counts[1]);
    }
}

#[test]
fn a_finding_says_where_each_value_is_and_names_every_register() {
    let sandbox = Sandbox::new();
    let file = sandbox.build("file.o", &format!("{X86_64} -c -g scan/x86_64.S"));
    let shown = sandbox
        .run(&["frames", "scan", &file, "--function", "late_offset"])
        .exits(1)
        .stdout;
    for part in [
        "error[wrong-return-address]: cfi gives the caller of `late_offset` a wrong pc",
        "x86_64.S:17: WRONG; mov %rdi, %rbx",
        "wrong before this runs: pc, sp",
        "at the caller's sp-8  the caller's rbx",
        "rsp+16",
        "the rule in .eh_frame: CFA = rsp+8, pc at CFA-8",
    ] {
        assert!(shown.contains(part), "{part}\n{shown}");
    }

    let shown = sandbox.run(&["frames", "scan", &file, "--function", "apx_frame"]);
    assert!(
        shown.stdout.contains("apx_frame+0x0   (62d40c18fff7)"),
        "{}",
        shown.stdout
    );

    let name = "n".repeat(200);
    let source =
        format!(".globl {name}; {name}: .cfi_startproc; push %rax; pop %rax; ret; .cfi_endproc\n");
    let file = sandbox.build_with("long.o", &format!("{X86_64} -c"), "long.s", &source);
    let shown = sandbox.run(&["frames", "scan", &file]).stdout;
    assert!(shown.contains(" | +0x1  pop rax"), "{shown}");

    let file = sandbox.build("file.o", &format!("{AARCH64} -c scan/aarch64.S"));
    let result = sandbox.scan(&[&file, "--function", "two_*"]);
    let findings = items(&result["runs"][0]["findings"]);
    assert_eq!(findings.len(), 1);
    assert!(text(&findings[0]["summary"]).ends_with("a wrong d10, d11"));
}
