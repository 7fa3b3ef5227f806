//! Where a misuse or a fault is, and `--ignore` by that place.

use understudy::gds::Command;

use super::{compile, explore, sandbox};
use crate::sandbox::{Sandbox, items};

const LIBRARY: &str = "#include <cuda_runtime.h>
void *make_pool(void) { void *pool = 0; cudaMallocHost(&pool, 64); return pool; }
";
const PROGRAM: &str = "#include <cuda_runtime.h>
void *make_pool(void);
static void clear(void *device) { cudaMemset(device, 0, 1); }
int main(int count, char **words) {
    void *device = 0;
    cudaMalloc(&device, 64);
    make_pool();
    if (count > 1) {
        cudaFree(device);
        clear(device);
    }
}
";

fn sandbox_with_program() -> Sandbox {
    let sandbox = sandbox();
    let library = sandbox.write("pool.c", LIBRARY);
    compile(
        &sandbox,
        library,
        "libpool.so",
        &["-g", "-shared", "-fPIC", "-lcudart"],
    );
    let options = [
        "-g",
        "-O1",
        "-L.",
        "-lpool",
        "-lcudart",
        "-Wl,-rpath,$ORIGIN",
    ];
    compile(&sandbox, sandbox.write("user.c", PROGRAM), "user", &options);
    sandbox
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        let Some((_, after)) = rest.split_once(part) else {
            panic!("`{part}` is missing or too early in:\n{text}");
        };
        rest = after;
    }
}

#[test]
fn a_use_after_free_shows_its_call_its_allocation_and_its_release() {
    let sandbox = sandbox_with_program();
    let output = Command::new(sandbox.path("user"))
        .arg("again")
        .output()
        .unwrap();
    let [use_after_free, leak] = &output.misuses[..] else {
        panic!("{:?}", output.misuses);
    };
    assert_in_order(
        &use_after_free.backtrace,
        &[
            "the call, in user",
            "user.c:3  clear",
            "user.c:10  main",
            "allocated",
            "user.c:6",
            "freed",
            "user.c:9",
        ],
    );
    assert_in_order(
        &leak.backtrace,
        &[
            "allocated, in libpool.so",
            "pool.c:2  make_pool",
            "user.c:7  main",
        ],
    );
}

#[test]
fn a_fault_shows_the_call_that_it_strikes() {
    let sandbox = sandbox_with_program();
    let search = [
        "gds",
        "explore",
        "--faults",
        "no-memory",
        "--ignore",
        "leak",
        "--ignore",
        "use-after-free",
        "--",
        "./user",
        "again",
    ];
    let report = sandbox.run(&search).exits(1).stdout;
    assert_in_order(
        &report,
        &[
            "error[invalid-argument]",
            "user.c:3",
            "no-memory at cudaMalloc, in user",
            "user.c:6",
        ],
    );
}

#[test]
fn ignore_names_a_library_a_function_or_a_file() {
    let sandbox = sandbox_with_program();
    for name in ["libpool", "make_pool", "pool.c", "pool.c:2"] {
        let ignore = format!("leak={name}");
        let run = [
            "gds", "run", "--strict", "--ignore", &ignore, "--", "./user",
        ];
        let said = sandbox.run(&run).exits(1).stderr;
        assert!(
            said.contains("device memory") && !said.contains("pinned"),
            "{said}"
        );

        let search = explore(
            &sandbox,
            1,
            &["--faults", "none", "--ignore", &ignore],
            "./user",
        );
        let failing = items(&search["findings"])
            .iter()
            .filter(|finding| finding["fails"] == true);
        assert_eq!(failing.count(), 1, "{search}");
    }
    sandbox
        .run(&[
            "gds",
            "run",
            "--strict",
            "--ignore",
            "leak=main",
            "--",
            "./user",
        ])
        .exits(0);
}

#[test]
fn a_baseline_outlasts_moved_lines_and_does_not_excuse_another_function() {
    let sandbox = sandbox();
    let search = |gap: &str, function: &str, status, options: &[&str]| {
        let source = format!(
            "#include <cuda_runtime.h>{gap}
            void {function}(void) {{ void *device; cudaMalloc(&device, 64); }}
            int main(void) {{ {function}(); }}"
        );
        let source = sandbox.write("leak.c", source);
        compile(&sandbox, source, "leak", &["-g", "-lcudart"]);
        let options = [&["--faults", "none"], options].concat();
        explore(&sandbox, status, &options, "./leak")
    };
    let run = search("", "first", 1, &[]);
    let baseline = serde_json::json!({"format": 1, "runs": [run]});
    let options = [
        "--baseline",
        sandbox.write("baseline.json", baseline.to_string()),
    ];
    search("\n\n", "first", 0, &options);
    search("", "second", 1, &options);
}

#[test]
fn a_program_that_fails_is_shown_the_cause_and_not_its_leaks() {
    let sandbox = sandbox();
    let source = "#include <cuda_runtime.h>
        int main(void) { void *device; cudaMalloc(&device, 64); return cudaSetDevice(1) ? 2 : 0; }";
    let source = sandbox.write("second.c", source);
    compile(&sandbox, source, "second", &["-lcudart"]);
    let run = |devices| {
        sandbox.run(&[
            "gds",
            "run",
            "--strict",
            "--devices",
            devices,
            "--",
            "./second",
        ])
    };
    let said = run("1").exits(2).stderr;
    assert!(
        said.contains("--devices") && !said.contains("leak"),
        "{said}"
    );
    assert!(run("2").exits(1).stderr.contains("error[leak]"));
}
