//! `gds conform`, with the stand-in in the place of a real library.

use super::{compile, sandbox};
use crate::sandbox::{Finished, Sandbox, fixture};

fn with_a_gpu(sandbox: &Sandbox, form: &str, arguments: &[&str]) -> Finished {
    sandbox.run(
        &[
            &[
                "gds",
                "run",
                "--errors",
                form,
                "--",
                env!("CARGO_BIN_EXE_understudy"),
            ],
            arguments,
        ]
        .concat(),
    )
}

#[test]
fn the_stand_in_conforms_with_either_form_of_error() {
    let sandbox = sandbox();
    for form in ["negated", "errno"] {
        let arguments = [
            "gds",
            "conform",
            "--library",
            "libcufile.so.0",
            "--cases",
            "3000",
            "--format",
            "json",
        ];
        let result: serde_json::Value =
            serde_json::from_str(&with_a_gpu(&sandbox, form, &arguments).exits(0).stdout).unwrap();
        assert!((3000..3020).contains(&result["runs"][0]["cases"].as_u64().unwrap()));
    }
}

#[test]
fn the_model_gives_what_the_real_library_has_answered() {
    let sandbox = Sandbox::new();
    let recording = fixture("gds/cufile-1.20.1.json");
    let result = sandbox.json(0, &["gds", "conform", "--recorded", &recording]);
    assert!(result["runs"][0]["judged"].as_u64().unwrap() >= 4000);

    let answers = std::fs::read_to_string(recording).unwrap();
    let changed = sandbox.write(
        "changed.json",
        answers.replacen("\"4096 bytes", "\"4095 bytes", 1),
    );
    let said = sandbox
        .run(&["gds", "conform", "--recorded", changed])
        .exits(1)
        .stdout;
    assert!(said.contains("4095 bytes"), "{said}");
}

#[test]
fn a_recording_is_judged_as_its_library_was() {
    let sandbox = sandbox();
    let record = [
        "gds",
        "conform",
        "--library",
        "libcufile.so.0",
        "--cases",
        "200",
        "--record",
        "own.json",
    ];
    with_a_gpu(&sandbox, "negated", &record).exits(0);
    sandbox
        .run(&["gds", "conform", "--recorded", "own.json"])
        .exits(0);
}

#[test]
fn a_library_that_differs_is_caught_shrunk_and_replayed() {
    let sandbox = sandbox();
    let source = "#define _GNU_SOURCE\n#include <dlfcn.h>\n#include <cufile.h>
        ssize_t cuFileRead(void *file, void *to, size_t len, off_t at, off_t offset) {
            __typeof__(cuFileRead) *real = dlsym(RTLD_NEXT, \"cuFileRead\");
            ssize_t result = real(file, to, len, at, offset);
            return result > 0 ? len : result;
        }
        long depends(void) { return cuFileUseCount(); }";
    compile(
        &sandbox,
        sandbox.write("odd.c", source),
        "odd.so",
        &["-shared", "-fPIC"],
    );
    let said = with_a_gpu(
        &sandbox,
        "negated",
        &["gds", "conform", "--library", "odd.so"],
    )
    .exits(1)
    .stdout;
    assert!(
        said.contains("differs from the library at read")
            && said.matches("bytes, file").count() == 1,
        "{said}"
    );
    with_a_gpu(&sandbox, "negated", &["replay", "understudy-findings"]).exits(1);
}

#[test]
fn an_older_library_is_compared_on_the_functions_that_it_has() {
    let sandbox = sandbox();
    let mut source = String::from(
        "#include <dlfcn.h>
        #define FORWARD(name) long name(long a, long b, long c, long d, long e, long f, long g) { \\
            __typeof__(name) *real = dlsym(dlopen(\"libcufile.so.0\", RTLD_NOW), #name); \\
            return real(a, b, c, d, e, f, g); }\n",
    );
    let functions = "BatchIODestroy BatchIOGetStatus BatchIOSetUp BatchIOSubmit BufDeregister BufRegister \
        DriverClose_v2 DriverGetProperties DriverOpen DriverSetMaxDirectIOSize HandleDeregister HandleRegister \
        Read ReadAsync StreamDeregister StreamRegister UseCount Write WriteAsync";
    for function in functions.split(' ') {
        source += &format!("FORWARD(cuFile{function})\n");
    }
    let source = sandbox.write("old.c", source);
    let options = [source, "-shared", "-fPIC", "-o", "old.so"];
    sandbox.tool("cc", &options).exits(0);

    let live = ["--library", "old.so", "--cases", "500"];
    let recording = [&live[..], &["--record", "old.json"]].concat();
    for options in [&live[..], &recording, &["--recorded", "old.json"]] {
        let arguments = [&["gds", "conform", "--format", "json"], options].concat();
        let said = with_a_gpu(&sandbox, "negated", &arguments).exits(0).stdout;
        let result: serde_json::Value = serde_json::from_str(&said).unwrap();
        let run = &result["runs"][0];
        let judged = run["judged"].as_u64().unwrap();
        assert!((500..520).contains(&judged), "{run}");
        assert!(run["cases"].as_u64().unwrap() > judged + 50, "{run}");
        assert_eq!(said.matches("the library lacks cuFile").count(), 3, "{run}");
    }
}

#[test]
fn a_missing_library_or_gpu_is_named() {
    let sandbox = sandbox();
    sandbox.refuses(
        &["gds", "conform", "--library", "./missing.so"],
        "cannot be loaded as cuFile",
    );
    sandbox.refuses(&["gds", "conform", "--library", "libm.so.6"], "cuFileRead");
    // With no device memory there is nothing to compare, whether or not this machine has a GPU.
    let inner = [
        env!("CARGO_BIN_EXE_understudy"),
        "gds",
        "conform",
        "--library",
        "libcufile.so.0",
    ];
    assert!(
        sandbox
            .run(&[&["gds", "run", "--memory", "1K", "--"], &inner[..]].concat())
            .exits(3)
            .stdout
            .contains("needs a GPU")
    );
}
