//! Every walker on every build of `shapes.c`.

use std::fmt::Write;

use understudy::frames::{Frames, Program};
use understudy::internal::find_program;
use understudy::{IncompleteKind, Report, Run, Subject};

use crate::compilers::{AARCH64, ARM, X86_64, compile};
use crate::sandbox::{Sandbox, repository};

/// The functions of `shapes.c`, for the builds that have a C library around them.
const SHAPES: &str = "main leaf leaf_with_frame tail_call tail_call_after_frame recursion fill_ends with_alloca with_vla \
    varargs large_frame indirect_call shrink_wrapped jump_out jump_through with_longjmp leave noreturn_call";

/// Each with its name and its compiler's command line.
pub fn builds() -> Vec<(String, String)> {
    let clang = |target: &str| format!("clang --target={target}");
    let cpus = [
        ("aarch64", AARCH64.to_owned(), clang("aarch64-linux-gnu")),
        (
            "arm",
            format!("{ARM} -marm"),
            clang("armv7a-linux-gnueabihf -marm"),
        ),
        (
            "thumb",
            format!("{ARM} -mthumb"),
            clang("armv7a-linux-gnueabihf -mthumb"),
        ),
        ("x86-64", X86_64.to_owned(), clang("x86_64-linux-gnu")),
    ];
    let mut builds = Vec::new();
    for (cpu, gcc, clang) in cpus {
        for (compiler, command) in [("gcc", gcc), ("clang", clang)] {
            let mut variants = vec![
                ("fp", "-fno-omit-frame-pointer"),
                ("no-fp", "-fomit-frame-pointer"),
            ];
            variants.extend((cpu == "aarch64").then_some((
                "pac-ret",
                "-fno-omit-frame-pointer -mbranch-protection=pac-ret",
            )));
            variants.extend(
                ((cpu, compiler) == ("arm", "gcc"))
                    .then_some(("apcs", "-fno-omit-frame-pointer -mapcs-frame")),
            );
            let library = if cpu == "x86-64" {
                ""
            } else {
                "-ffreestanding -nostdlib -fno-stack-protector -lgcc"
            };
            for level in ["-O0", "-O2"] {
                builds.extend(variants.iter().map(|(name, options)| {
                    (
                        format!("{cpu:8} {compiler:6} {level} {name:8}"),
                        format!("{command} {level} {options} -g -static shapes.c {library}"),
                    )
                }));
            }
        }
    }
    builds
}

pub fn check(sandbox: &Sandbox, command_line: &str, specs: &[&str]) -> Report {
    let program = SHAPES
        .split_whitespace()
        .filter(|_| !command_line.contains("-nostdlib"))
        .fold(
            Program::new(compile(command_line, &sandbox.path("shapes"))),
            Program::function,
        );
    let subjects = specs
        .iter()
        .flat_map(|spec| Subject::<Frames>::named(spec).unwrap());
    subjects.fold(program, Program::subject).run().unwrap()
}

/// All instructions, and then prologues, bodies and epilogues.
pub fn cell(run: &Run) -> String {
    let Some(exact) = run.measures.first() else {
        return "-".into();
    };
    let each = Vec::from_iter(
        exact
            .shares
            .iter()
            .map(|share| format!("{:3}", 100 * share.part / share.whole)),
    );
    format!(
        "{:3} ({})",
        100 * exact.shares.iter().map(|share| share.part).sum::<u64>() / run.cases,
        each.join(" ")
    )
}

/// Whether the compilers are the very builds with which the snapshot was made.
fn has_recorded_compilers(sandbox: &Sandbox) -> bool {
    let clang = find_program("clang", "clang-19").unwrap();
    let recorded = [
        (AARCH64, "(Debian 12.2.0-14)"),
        (ARM, "(Debian 12.2.0-14)"),
        (X86_64, "(Debian 12.2.0-14+deb12u1)"),
        (clang.to_str().unwrap(), "19.1.7 (3~deb12u1)"),
    ];
    recorded.iter().all(|(compiler, build)| {
        let said = sandbox.tool(compiler, &["--version"]).exits(0).stdout;
        said.contains(build)
    })
}

/// A table's percentages for all instructions, in order.
fn totals(table: &str) -> Vec<u64> {
    let words = Vec::from_iter(table.split_whitespace());
    let before_parts = words.windows(2).filter(|pair| pair[1].starts_with('('));
    Vec::from_iter(before_parts.filter_map(|pair| pair[0].parse().ok()))
}

/// Another build of a compiler may move a few instructions.
fn assert_is_near_the_snapshot(table: &str) {
    const POINTS: u64 = 5;
    let snapshot = repository().join("reports/frames-accuracy.snap");
    let recorded = totals(&std::fs::read_to_string(snapshot).unwrap());
    let found = totals(table);
    assert_eq!(found.len(), recorded.len(), "{table}");
    for (now, before) in found.into_iter().zip(recorded) {
        assert!(
            now.abs_diff(before) <= POINTS,
            "{now} was {before}\n{table}"
        );
    }
}

#[test]
fn by_walker_and_build() {
    let (sandbox, specs) = (
        Sandbox::new(),
        [
            "cfi",
            "reference",
            "gator-twin",
            "libdw@0.188",
            "libdw@0.192",
            "framehop",
        ],
    );
    let mut table = String::from(
        "Percent of the instructions of shapes.c at which the answer is exact: all (prologues, bodies, epilogues).\n\
         cfi answers for one frame and its registers; a walker, for the whole stack down to _start.\n\
         The programs are static, with -g, from Debian 12's gcc and clang 19. Only those for x86-64 have a C library.\n\n",
    );
    let mut row = |name: &str, cells: Vec<String>| {
        writeln!(
            table,
            "{}",
            format!(
                "{name:29}{}",
                String::from_iter(cells.iter().map(|cell| format!("{cell:20}")))
            )
            .trim_end()
        )
    };
    row("build", specs.map(String::from).into()).unwrap();
    for (name, command_line) in builds() {
        let report = check(&sandbox, &command_line, &specs);
        row(&name, report.runs.iter().map(cell).collect()).unwrap();
        for run in &report.runs {
            // The table shows a walker that lacks the CPU as `-`.
            if run.measures.is_empty() {
                assert_eq!(
                    run.incomplete_kinds,
                    [IncompleteKind::NothingJudged],
                    "{name}\n{report}"
                );
            } else {
                assert!(run.complete && run.warnings.is_empty(), "{name}\n{report}");
            }
        }
        let new = |run: &Run| {
            Vec::from_iter(
                run.findings
                    .iter()
                    .filter(|one| !one.known)
                    .map(|one| (one.summary.clone(), one.locations.clone())),
            )
        };
        assert_eq!(
            new(&report.runs[1]),
            [],
            "the reference breaks no rule: {name}"
        );
        assert_eq!(
            new(&report.runs[2]),
            [],
            "gator has no other defect: {name}"
        );
    }
    if has_recorded_compilers(&sandbox) {
        crate::reports::snapshot("frames accuracy", &table);
    } else {
        assert_is_near_the_snapshot(&table);
    }
}
