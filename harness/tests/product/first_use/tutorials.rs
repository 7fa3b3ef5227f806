//! Each tutorial's commands print what it says.

use std::path::Path;
use std::process::Output;

use super::with_wheel;
use crate::kernel;
use crate::sandbox::{Sandbox, repository};

fn follow(sandbox: &Sandbox, tutorial: &Path, options: &[&str]) -> Output {
    let runner = repository().join("tools/tutorials.py");
    let mut command = with_wheel(sandbox, runner.to_str().unwrap());
    command.arg(tutorial).args(options).output().unwrap()
}

fn assert_true(sandbox: &Sandbox, name: &str, options: &[&str]) {
    let tutorial = repository().join(format!("docs/tutorials/{name}.md"));
    let output = follow(sandbox, &tutorial, options);
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{said}");
}

#[test]
fn assembly() {
    assert_true(&Sandbox::with_empty_cache(), "assembly", &[]);
}

#[test]
fn bpf_program() {
    let sandbox = Sandbox::with_empty_cache();
    // The host's own kernel may have no BTF.
    let (vmlinux, _) = kernel::fetch(&sandbox.path(""));
    let options = [
        "--replace",
        "/sys/kernel/btf/vmlinux",
        vmlinux.to_str().unwrap(),
    ];
    assert_true(&sandbox, "bpf-program", &options);
}

#[test]
fn container_runtime() {
    assert_true(&Sandbox::with_empty_cache(), "container-runtime", &[]);
}

#[test]
fn gpu_loader() {
    assert_true(&Sandbox::with_empty_cache(), "gpu-loader", &[]);
}

#[test]
fn hooking_library() {
    assert_true(&Sandbox::with_empty_cache(), "hooking-library", &[]);
}

#[test]
fn hooking_library_without_clang() {
    let sandbox = Sandbox::with_empty_cache();
    let script =
        "mkdir few; for name in cc as ld understudy; do ln -s $(command -v $name) few; done";
    sandbox.tool("sh", &["-c", script]).exits(0);
    let limited = format!("PATH={} understudy check", sandbox.path("few").display());
    assert_true(
        &sandbox,
        "hooking-library",
        &["--replace", "understudy check", &limited],
    );
}

#[test]
fn a_wrong_tutorial_is_noticed() {
    let sandbox = Sandbox::new();
    for (body, complaint) in [
        ("```console\n$ seq 3\n1\n…\n2\n```\n", "should print"),
        ("```console\n$ echo one two\n…three\n```\n", "should print"),
        ("```console\n$ false\n```\n", "exits with 1"),
        ("```console\n$ true\n$ echo $?\n1\n```\n", "should print"),
        (
            "```c title=\"a\"\nx\n```\n```diff title=\"a\"\n-y\n```\n",
            "exactly once",
        ),
        ("```sh\nfalse\n```\n", "no commands"),
    ] {
        let output = follow(&sandbox, &sandbox.path(sandbox.write("page.md", body)), &[]);
        let said = String::from_utf8(output.stdout).unwrap();
        assert!(
            !output.status.success() && said.contains(complaint),
            "{body}{said}"
        );
    }
}
