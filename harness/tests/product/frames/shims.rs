//! Unwinders that work in their own process, behind `shim:PATH`.

use serde_json::Value;

use crate::compilers::{AARCH64, ARM, X86_64};
use crate::sandbox::{Sandbox, each, items, repository, text};

const SIGNATURE: &str = "int understudy_backtrace(void *context, void **frames, int size)";

impl Sandbox {
    /// Returns the subject's spec.
    fn shim(&self, compiler: &str, source: &str) -> String {
        let options = "-w -O1 -shared -fPIC -funwind-tables";
        let library = self.build_with(
            "shim.so",
            &format!("{compiler} {options}"),
            "shim.c",
            source,
        );
        format!("shim:{}", self.path(library).display())
    }

    fn search(&self, status: i32, subject: &str) -> Value {
        let arguments = ["check", "frames", "--cases", "400", "--subject", subject];
        self.json(status, &arguments)["runs"][0].take()
    }
}

fn summaries(run: &Value) -> Vec<&str> {
    Vec::from_iter(
        items(&run["findings"])
            .iter()
            .map(|one| text(&one["summary"])),
    )
}

#[test]
fn the_example_is_right_on_sound_stacks_and_its_crash_says_that_the_stack_was_corrupt() {
    let source = std::fs::read_to_string(repository().join("harness/examples/shim.c")).unwrap();
    for compiler in [X86_64, AARCH64] {
        let sandbox = Sandbox::new();
        let run = sandbox.search(1, &sandbox.shim(compiler, &source));
        assert!(run["cases"].as_u64().unwrap() > 20, "{run}");
        let findings = items(&run["findings"]);
        assert!(
            findings
                .iter()
                .all(|one| text(&one["cause"]).ends_with("on a corrupt stack")),
            "{run}"
        );
        let crash = findings.iter().find(|one| one["rule"] == "crash").unwrap();
        assert!(
            text(&crash["summary"]).ends_with("on a corrupt stack"),
            "{crash}"
        );
        sandbox.run(&["replay", text(&crash["replay"])]).exits(1);
    }
}

#[test]
fn a_shim_for_arm_gets_the_signals_context_and_the_programs_tables() {
    let sandbox = Sandbox::new();
    let by_link_register = format!(
        "#include <ucontext.h>\n{SIGNATURE} {{ mcontext_t *m = &((ucontext_t *)context)->uc_mcontext;
         frames[0] = (void *)m->arm_pc; frames[1] = (void *)m->arm_lr; return -2; }}"
    );
    let run = sandbox.search(1, &sandbox.shim(ARM, &by_link_register));
    let causes = Vec::from_iter(
        items(&run["findings"])
            .iter()
            .map(|one| text(&one["cause"])),
    );
    assert!(causes.contains(&"stale-link in the body"), "{causes:?}");
    assert!(
        !causes.iter().any(|cause| cause.starts_with("stops")),
        "{causes:?}"
    );

    // `.ARM.exidx` is right between calls in a leaf with no frame. libgcc looks up the bytes before the pc, so the
    // function before it is another such leaf.
    let by_libgcc = std::fs::read_to_string(repository().join("harness/adapters/shim/unwind.c"));
    let never_unsure = by_libgcc.unwrap().replace("-walk.count", "walk.count");
    let subject = sandbox.shim(ARM, &never_unsure);
    let source = "int before(int n) { return n + 1; } int leaf(int n) { return 3 * n; }
        int middle(int n) { return leaf(n) + 1; } int main(int n) { return middle(n) - 4; }";
    let flags = "-O1 -fno-inline -funwind-tables";
    let program = sandbox.build_with("program", &format!("{ARM} {flags}"), "main.c", source);
    let options = [
        "--sysroot",
        "/usr/arm-linux-gnueabihf",
        "--function",
        "leaf",
    ];
    let (run, _) = sandbox.frames(
        1,
        &[&[&program, "--subject", &subject], &options[..]].concat(),
    );
    // It gives every frame but that of `_start`, which is marked `cantunwind`.
    assert_eq!(each(&run, "cause"), ["__libc_start_main"]);
    assert_eq!(run["findings"][0]["count"], run["cases"]);
}

#[test]
fn on_a_real_program_libgcc_is_exact_and_llvm_loses_the_caller() {
    let sandbox = Sandbox::new();
    sandbox.run(&["setup", "libgcc", "llvm-libunwind"]).exits(0);
    for (compiler, sysroot) in [
        (X86_64.to_owned(), "/"),
        (
            format!("{AARCH64} -mbranch-protection=pac-ret"),
            "/usr/aarch64-linux-gnu",
        ),
    ] {
        let program = sandbox.build("shapes", &format!("{compiler} -O2 shapes.c"));
        let check = |status, subject| {
            let options = [
                "--sysroot",
                sysroot,
                "--function",
                "leaf_with_frame",
                "--function",
                "recursion",
            ];
            sandbox
                .frames(
                    status,
                    &[&[&program, "--subject", subject], &options[..]].concat(),
                )
                .0
        };
        let run = check(0, "libgcc");
        assert!(
            run["cases"].as_u64().unwrap() > 20 && run["complete"] == true,
            "{run}"
        );
        let run = check(1, "llvm-libunwind");
        assert!(
            items(&run["findings"])
                .iter()
                .all(|one| one["defect"] == "previous-row"),
            "{run}"
        );
        assert!(
            summaries(&run)
                .iter()
                .any(|one| one.contains("loses the caller")),
            "{run}"
        );
    }
}

#[test]
fn no_answer_depends_on_an_earlier_one() {
    let sandbox = Sandbox::new();
    // Its first walk is of its own process.
    let source =
        format!("{SIGNATURE} {{ static int walks; if (++walks > 2) __builtin_trap(); return 0; }}");
    let run = sandbox.search(1, &sandbox.shim(X86_64, &source));
    assert!(
        items(&run["findings"])
            .iter()
            .all(|one| one["rule"] == "missing-frame"),
        "{run}"
    );
}

#[test]
fn what_is_no_shim_is_refused_with_the_reason() {
    let sandbox = Sandbox::new();
    let refusal = |subject: &str| {
        sandbox
            .run(&["check", "frames", "--subject", subject])
            .exits(2)
            .stderr
    };
    assert!(refusal("shim:nothing.so").contains("must name a shared library"));
    assert!(
        refusal(&format!("shim:{}", sandbox.write("text", "text"))).contains("not an ELF file")
    );
    assert!(
        refusal(&sandbox.shim(X86_64, "int other;"))
            .contains("does not export `understudy_backtrace`")
    );
    let unresolved = sandbox.shim(X86_64, &format!("{SIGNATURE} {{ return absent(); }}"));
    assert!(refusal(&unresolved).contains("undefined symbol: absent"));
}
