//! Each kind of table, whole and damaged, and code that has none.

use object::{Object, ObjectSection};
use serde_json::Value;

use super::{function_of, undecided, wrong_places};
use crate::compilers::{AARCH64, ARM, X86_64};
use crate::sandbox::{Sandbox, each, items, locations, places, text};

/// Three functions, of which the last has a wrong rule.
const THREE: &str = r#"
.macro FUNCTION name, offset
.globl \name; .type \name, @function
\name: .cfi_startproc
push %rbp
.cfi_def_cfa_offset \offset
pop %rbp
.cfi_def_cfa_offset 8
ret
.cfi_endproc; .size \name, . - \name
.endm
FUNCTION first, 16
FUNCTION second, 16
FUNCTION third, 24
"#;

impl Sandbox {
    fn assemble(&self, command: &str, source: &str) -> String {
        self.build_with("file.so", command, "source.S", source)
    }

    /// Scans a copy of a file in which a section has been changed.
    fn scan_changed(&self, file: &str, section: &str, change: impl FnOnce(&mut [u8])) -> Value {
        let mut data = std::fs::read(file).unwrap();
        let parsed = object::File::parse(&*data).unwrap();
        let (start, len) = parsed
            .section_by_name(section)
            .unwrap()
            .file_range()
            .unwrap();
        change(&mut data[start as usize..][..len as usize]);
        self.scan(&[self.write("changed.so", data)])["runs"][0].take()
    }
}

/// The sections that a run's wrong rules are in.
fn tables(run: &Value) -> Vec<&str> {
    let notes = items(&run["findings"])
        .iter()
        .map(|finding| text(&finding["notes"][0]));
    let mut names = Vec::from_iter(notes.map(|note| note.split([' ', ':']).nth(3).unwrap()));
    names.dedup();
    names
}

#[test]
fn each_table_is_judged_by_itself() {
    let sandbox = Sandbox::new();
    for options in ["-c", "-shared -nostdlib"] {
        let source = format!(".cfi_sections .eh_frame, .debug_frame, .sframe\n{THREE}");
        let file = sandbox.assemble(&format!("{X86_64} {options}"), &source);
        let result = sandbox.scan(&[&file]);
        assert_eq!(
            tables(&result["runs"][0]),
            [".debug_frame", ".eh_frame", ".sframe"]
        );
        assert_eq!(wrong_places(&result["runs"][0]), ["third+0x1"].into());
    }

    let file = sandbox.assemble(
        &format!("{X86_64} -shared -nostdlib -Wa,--gsframe"),
        &THREE.replace("24", "16"),
    );
    // The last row but one ends with its CFA's offset.
    let run = sandbox.scan_changed(&file, ".sframe", |bytes| {
        *bytes.iter_mut().rfind(|byte| **byte == 16).unwrap() = 24;
    });
    assert_eq!(
        (tables(&run), wrong_places(&run).len()),
        (vec![".sframe"], 1)
    );
}

#[test]
fn compilers_own_sframe_is_right() {
    let sandbox = Sandbox::new();
    for compiler in [
        X86_64.into(),
        format!("{AARCH64} -mbranch-protection=pac-ret"),
    ] {
        let options = "-O2 -fno-omit-frame-pointer -fPIC -shared -Wa,--gsframe scan/control.c";
        let file = sandbox.build("file.so", &format!("{compiler} {options}"));
        assert_eq!(places(&sandbox.scan(&[&file])["runs"][0]), [] as [&str; 0]);
    }
}

#[test]
fn exidx_is_judged_at_calls() {
    let source = ".syntax unified; .thumb
        .globl f; .type f, %function; f: .fnstart; push {r4, lr}; .save {r4, lr}; bl g; pop {r4, pc}; .fnend
        .globl h; .type h, %function; h: .fnstart; push {r4, lr}; .save {r5, lr}; bl g; pop {r4, pc}; .fnend";
    let sandbox = Sandbox::new();
    for options in ["-c", "-shared -nostdlib"] {
        let result = sandbox.scan(&[&sandbox.assemble(&format!("{ARM} {options}"), source)]);
        let run = &result["runs"][0];
        assert_eq!(places(run), ["wrong-saved-register: h+0x2"]);
        assert_eq!(
            (tables(run), &run["judged"]),
            (vec![".ARM.exidx"], &2.into())
        );
    }
}

#[test]
fn one_bad_entry_is_a_finding_about_its_function_alone() {
    /// The CIE and each FDE of `THREE` have 24 bytes.
    const SECOND: usize = 48;
    let sandbox = Sandbox::new();
    let file = sandbox.assemble(&format!("{X86_64} -shared -nostdlib"), THREE);
    let changes: [(usize, &[u8], &str); 6] = [
        (17, &[0x3f], "the unknown instruction 0x3f"),
        (17, &[0x0b], "restores a state that it has not remembered"),
        (17, &[0x0f, 0x7f], "cut short"),
        (4, &[0xee; 4], "common entry"),
        (0, &[0xee; 4], "its length is wrong"),
        (0, &[28], "its length is wrong"),
    ];
    for (offset, bytes, cause) in changes {
        let run = sandbox.scan_changed(&file, ".eh_frame", |table| {
            table[SECOND + offset..][..bytes.len()].copy_from_slice(bytes);
        });
        assert_eq!(
            locations(&run, "corrupt-unwind-info"),
            ["second+0x0"],
            "{cause}"
        );
        assert!(each(&run, "summary")[0].contains(cause), "{run:#}");
        assert_eq!(wrong_places(&run), ["third+0x1"].into(), "{cause}");
    }
}

#[test]
fn the_index_must_lead_to_each_entry() {
    /// Its pairs of eight bytes follow a header of twelve.
    const SECOND: usize = 20;
    let sandbox = Sandbox::new();
    let right = THREE.replace("24", "16");
    let file = sandbox.assemble(&format!("{X86_64} -shared -nostdlib"), &right);
    let broken = |change: &dyn Fn(&mut [u8])| {
        let run = sandbox.scan_changed(&file, ".eh_frame_hdr", change);
        assert!(
            each(&run, "rule")
                .iter()
                .all(|rule| *rule == "corrupt-unwind-info")
        );
        each(&run, "summary").join("; ")
    };
    assert_eq!(broken(&|_| {}), "");
    assert!(broken(&|index| index[8] = 2).ends_with("`third`: it does not list the function"));
    assert!(broken(&|index| index[SECOND + 4] += 24).contains("`second`: it leads to 0x"));
    assert!(
        broken(&|index| index[SECOND - 8..SECOND + 8].rotate_left(8)).contains("it is not sorted")
    );
    assert!(broken(&|index| index[0] = 9).contains("unknown version 9"));
    assert!(broken(&|index| index[4] += 4).contains("it says that .eh_frame is at"));

    let file = sandbox.assemble(
        &format!("{X86_64} -shared -nostdlib -Wl,--no-eh-frame-hdr"),
        &right,
    );
    assert!(each(&sandbox.scan(&[&file])["runs"][0], "summary")[0].contains("--eh-frame-hdr"));
}

#[test]
fn stripped_code_without_a_table_is_split_at_calls_and_its_data_is_left_alone() {
    let source = ".globl f; .type f, @function
        f: .cfi_startproc; lea table(%rip), %rax; call 1f; jmp 2f; .cfi_endproc; .size f, . - f
        1: xor %eax, %eax; call 3f; ret
        2: inc %eax; ret
        3: push %rbx; pop %rbx; ret
        .balign 16
        table: .quad 0x428a2f98d728ae22, 0x7137449123ef65cd, 0xb5c0fbcfec4d3b2f, 0xe9b5dba58189dbbc";
    let sandbox = Sandbox::new();
    let result =
        sandbox.scan(&[&sandbox.assemble(&format!("{X86_64} -shared -nostdlib -s"), source)]);
    let run = &result["runs"][0];
    assert_eq!(each(run, "rule"), ["no-unwind-info"; 3]);
    let counts = items(&run["findings"])
        .iter()
        .map(|finding| finding["count"].as_u64().unwrap());
    assert_eq!(Vec::from_iter(counts), [3, 2, 3]);
    assert!(text(&result["information"][0]["text"]).ends_with("it may be data"));
}

#[test]
fn many_functions_without_a_table_are_one_finding() {
    let function =
        |index| format!(".globl f{index}; .type f{index}, @function; f{index}: nop; ret\n");
    let source = String::from_iter((0..150).map(function));
    let sandbox = Sandbox::new();
    let result = sandbox.scan(&[&sandbox.assemble(&format!("{X86_64} -c"), &source)]);
    let run = &result["runs"][0];
    assert_eq!(
        (items(&run["findings"]).len(), &run["findings"][0]["count"]),
        (1, &300.into())
    );
    assert!(
        locations(run, "no-unwind-info")
            .into_iter()
            .map(function_of)
            .any(|name| name == "f149")
    );
}

#[test]
fn the_start_up_files_and_the_linkers_stubs_need_no_table() {
    let sandbox = Sandbox::new();
    for compiler in [
        X86_64,
        AARCH64,
        &format!("{ARM} -funwind-tables"),
        "clang -fuse-ld=lld",
    ] {
        for strip in ["", "-s"] {
            let file = sandbox.build("program", &format!("{compiler} -O1 {strip} scan/control.c"));
            assert_eq!(
                places(&sandbox.scan(&[&file])["runs"][0]),
                [] as [&str; 0],
                "{compiler} {strip}"
            );
        }
    }
}

/// Each branch doubles the paths, and each path has its own depth of stack.
#[test]
fn a_huge_number_of_paths_meets_a_bound() {
    let diamond = |bit| {
        format!(
            "bt ${}, %rdi; jnc 1f; sub ${}, %rsp; 1:\n",
            bit % 64,
            8 + 16 * bit
        )
    };
    let diamonds = String::from_iter((0..2000).map(diamond));
    let function = |name: &str, rule: &str| {
        format!(
            ".globl {name}; .type {name}, @function; {name}: .cfi_startproc
            mov %rsp, %rax; {rule}\n{diamonds} mov %rax, %rsp; ret; .cfi_endproc; .size {name}, . - {name}\n"
        )
    };
    let source = function("right", ".cfi_def_cfa_register %rax") + &function("wrong", "");
    let sandbox = Sandbox::new();
    let result = sandbox.scan(&[&sandbox.assemble(&format!("{X86_64} -c"), &source)]);
    let wrong = wrong_places(&result["runs"][0]);
    assert!(wrong.len() > 1000 && wrong.iter().all(|place| place.starts_with("wrong+")));
    assert!(!undecided(&result).contains("right"));
}

/// Each round of the loop spoils one more copy of rbx, at each of several depths of stack.
#[test]
fn a_function_that_does_not_settle_is_undecided() {
    const COPIES: usize = 180;
    let slot = |index: usize| format!("-{}(%rbp)", 8 + 8 * index);
    let fill = String::from_iter((0..COPIES).map(|index| format!("mov %rbx, {}\n", slot(index))));
    let shift = |index| format!("mov {}, %rax; mov %rax, {}\n", slot(index + 1), slot(index));
    let source = format!(
        ".globl restless; .type restless, @function; restless: .cfi_startproc
        push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16; mov %rsp, %rbp; .cfi_def_cfa_register %rbp
        sub $4096, %rsp\n{fill}
        bt $0, %edi; jc 1f; push %rax; 1: bt $1, %edi; jc 2f; push %rax; push %rax
        2: {} dec %esi; jnz 2b
        leave; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc",
        String::from_iter((0..COPIES).map(shift))
    );
    let sandbox = Sandbox::new();
    let file = sandbox.assemble(&format!("{X86_64} -c"), &source);
    let result = sandbox.json(3, &["frames", "scan", &file]);
    assert_eq!(undecided(&result), ["restless"].into());
    assert_eq!(result["runs"][0]["judged"], 0);
    assert_eq!(result["runs"][0]["incomplete_kinds"][0], "limit");
}
