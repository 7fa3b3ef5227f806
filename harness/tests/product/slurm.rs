//! The twin of Slurm's protocols against the real file, call for call.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use understudy::cgroup::{Access, Cgroups, Stage};
use understudy::internal::{DebianSuite, Workshop, cases, find_program, run};
use understudy_model::cgroup::race::{Ending, Race, slurm_twin};

use crate::sandbox::{Sandbox, fixture};

fn start(sandbox: &Sandbox) -> Child {
    let folder = "src/plugins/cgroup/common";
    let source = Workshop::enter(None)
        .unwrap()
        .debian_source(DebianSuite::Trixie, "slurm-wlm", folder)
        .unwrap();
    assert!(source.version.starts_with("24.11."), "{}", source.version);
    // Away from Slurm's header of the same name.
    std::fs::copy(
        source.root.join(folder).join("cgroup_common.c"),
        sandbox.path("real.c"),
    )
    .unwrap();
    let mut clang = Command::new(find_program("clang", "clang-19").unwrap());
    clang.args([
        "-w",
        "-O0",
        "-I",
        &fixture("slurm"),
        &fixture("slurm/driver.c"),
        "real.c",
        "-o",
        "driver",
    ]);
    run(clang.current_dir(sandbox.path(""))).unwrap();
    Command::new(sandbox.path("driver"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap()
}

/// Makes the calls that the real code asks for.
fn serve(driver: &mut Child, stage: &mut Stage) -> Ending {
    let (input, output) = (
        driver.stdin.as_mut().unwrap(),
        BufReader::new(driver.stdout.as_mut().unwrap()),
    );
    input
        .write_all(
            format!(
                "{} {} {}\n",
                stage.duty().name(),
                stage.cgroup().display(),
                stage.pid()
            )
            .as_bytes(),
        )
        .unwrap();
    let mut file = None;
    for line in output.lines().map(Result::unwrap) {
        let [call, text, number] = Vec::from_iter(line.split(' ')).try_into().unwrap();
        let (number, nothing): (usize, fn(()) -> Vec<u8>) =
            (number.parse().unwrap(), |()| Vec::new());
        let reply = match call {
            "returns" => return Ending::Returns(number == 1),
            "null-read" => return Ending::NullRead,
            "stat" => stage.metadata(text).map(|_| Vec::new()),
            "list" => stage
                .read_dir(text)
                .map(|entries| vec![entries.iter().any(|entry| entry.is_dir).into()]),
            "rmdir" => stage.rmdir(text).map(nothing),
            "open" => stage
                .open(text, [Access::Read, Access::Write][number])
                .map(|new| file = Some(new))
                .map(nothing),
            "read" => stage.read_from(file.unwrap(), number),
            "write" => stage
                .write_to(file.unwrap(), &format!("{text}\0")[..number])
                .map(nothing),
            "close" => stage.close(file.take().unwrap()).map(nothing),
            _ => {
                assert_eq!(call, "sleep");
                stage.sleep();
                Ok(Vec::new())
            }
        };
        let (errno, bytes) = reply.map_or_else(
            |refusal| (refusal.errno.code(), Vec::new()),
            |bytes| (0, bytes),
        );
        input
            .write_all(&[format!("{errno} {}:", bytes.len()).as_bytes(), &bytes].concat())
            .unwrap();
    }
    panic!("the driver has ended");
}

#[test]
fn the_twin_makes_the_same_calls_and_ends_alike() {
    let sandbox = Sandbox::new();
    let (mut driver, mut endings) = (start(&sandbox), Vec::new());
    for case in cases::<Cgroups>(1, None).filter(|case| case.duty().is_some()) {
        let race: Race = serde_json::from_value(serde_json::json!(case)["race"].take()).unwrap();
        let real = race.run(|stage| serve(&mut driver, stage));
        assert_eq!(race.run(slurm_twin), real, "{race:?}");
        endings.push(real.ending);
    }
    assert!(
        [
            Ending::Returns(true),
            Ending::Returns(false),
            Ending::NullRead
        ]
        .iter()
        .all(|one| endings.contains(one))
    );
    assert!(driver.wait().unwrap().success());
}
