//! Linux 6.1's `core_reloc` selftests, relocated by the reference and run on an interpreter.

use std::fs;
use std::process::Command;

use understudy::internal::{DebianSuite, Workshop, run};

use super::vm::{Rejected, Vm};
use super::{clang, libbpf};
use crate::sandbox::{Sandbox, fixture};

/// `struct data` starts with this many bytes of input, and its output follows.
const INPUT_LEN: usize = 256;

/// Builds the objects, and returns the cases.
fn build(sandbox: &Sandbox) -> String {
    let folder = "tools/testing/selftests";
    let source = Workshop::enter(None)
        .unwrap()
        .debian_source(DebianSuite::Bookworm, "linux", folder)
        .unwrap();
    let source = source.root.join(folder).join("bpf");
    let mut files = Vec::from_iter(
        fs::read_dir(source.join("progs"))
            .unwrap()
            .map(|entry| entry.unwrap().path()),
    );
    files.retain(|file| {
        let name = file.file_name().unwrap().to_str().unwrap();
        // That of a module needs a whole kernel's header.
        name.contains("_core_reloc_") && name.ends_with(".c") && !name.contains("module")
    });
    run(clang(sandbox).arg("-w").args(&files)).unwrap();
    for file in files {
        let object = sandbox.path(file.file_name().unwrap());
        fs::rename(object.with_extension("o"), object.with_extension("bpf.o")).unwrap();
    }

    let libbpf = libbpf(DebianSuite::Bookworm);
    let own = fixture("bitfield/selftests");
    let mut cc = Command::new("cc");
    // The kernel's headers count as the system's, so an update of them adds no warning.
    cc.args(["-Wall", "-Wextra", "-Werror"])
        .args(["-ffunction-sections", "-Wl,--gc-sections", "-o", "list"])
        .args([&format!("{own}/list_cases.c"), "-isystem", &own, "-isystem"])
        .arg(&source)
        .arg("-isystem")
        .arg(libbpf.join("include"))
        .arg(libbpf.join("lib/x86_64-linux-gnu/libbpf.a"))
        .args(["-lelf", "-lz"]);
    run(cc.current_dir(sandbox.path(""))).unwrap();
    sandbox
        .tool(sandbox.path("list").to_str().unwrap(), &[])
        .exits(0)
        .stdout
}

fn output(object: &[u8], target: &[u8], input: &[u8]) -> Result<Vec<u8>, Rejected> {
    let mut vm = Vm::load(object, target)?;
    vm.variable("data")[..input.len()].copy_from_slice(input);
    vm.run_from(0)?;
    Ok(vm.variable("data")[INPUT_LEN..2 * INPUT_LEN + 1].to_vec())
}

#[test]
fn the_kernels_own_cases_give_what_they_expect() {
    let sandbox = Sandbox::new();
    sandbox.run(&["setup", "libbpf@1.8"]).exits(0);
    let mut passed = 0;
    let mut on_a_live_kernel = Vec::new();
    let cases = build(&sandbox);
    for line in cases.lines() {
        let [name, object, target, must_fail, input, expected] =
            Vec::from_iter(line.split(' '))[..]
        else {
            panic!("{line}");
        };
        if target == "-" {
            on_a_live_kernel.push(name);
            continue;
        }
        let [input, expected] = [input, expected].map(|digits| hex::decode(&digits[1..]).unwrap());
        let [object_bytes, target_bytes] =
            [object, target].map(|file| fs::read(sandbox.path(file)).unwrap());
        match output(&object_bytes, &target_bytes, &input) {
            Ok(output) => {
                assert_eq!(must_fail, "0", "{name}");
                assert_eq!(output[..expected.len()], expected, "{name}");
                assert_eq!(output[INPUT_LEN], 0, "{name} has skipped itself");
            }
            Err(Rejected) => assert_eq!(must_fail, "1", "{name}"),
        }

        let result = sandbox.run(&[
            "bitfield",
            "check",
            object,
            "--target",
            target,
            "--subject",
            "reference",
            "--subject",
            "libbpf@1.8",
        ]);
        assert_eq!(
            result.stdout.contains("error[unresolved]"),
            must_fail == "1",
            "{name}\n{}{}",
            result.stdout,
            result.stderr
        );
        passed += 1;
    }
    // An update of the kernel may bring more cases.
    for name in ["kernel", "module_probed", "module_direct"] {
        assert!(on_a_live_kernel.contains(&name), "{on_a_live_kernel:?}");
    }
    assert!(passed >= 74, "{passed}");
}
