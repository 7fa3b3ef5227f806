//! Real programs on the simulated GPU.

use std::path::{Path, PathBuf};
use std::process::Command;

use understudy::gds;
use understudy::internal::run;

use crate::{medians, verdict};

const FILE_LEN: usize = 256 << 20;

fn compile(source: &str) -> PathBuf {
    let (folder, source) = (
        Path::new(env!("CARGO_TARGET_TMPDIR")),
        Path::new(env!("CARGO_MANIFEST_DIR")).join(source),
    );
    let program = folder.join(source.file_stem().unwrap());
    gds::write_sdk(folder.join("sdk")).unwrap();
    let mut cc = Command::new("cc");
    cc.arg(source)
        .args([
            "-O2",
            "-Isdk/include",
            "-Lsdk/lib",
            "-lcufile",
            "-lcudart",
            "-o",
        ])
        .arg(&program);
    run(cc.current_dir(folder)).map(|_| program).unwrap()
}

pub fn reads() {
    let (program, file) = (
        compile("tests/fixtures/gds/reads.c"),
        tempfile::NamedTempFile::new().unwrap(),
    );
    std::fs::write(&file, vec![1; FILE_LEN]).unwrap();
    for mebibytes in [1, 16, 256] {
        let rate = |way: &str| {
            let output = gds::Command::new(&program)
                .arg(way)
                .arg(file.path())
                .arg((mebibytes << 20).to_string())
                .output();
            String::from_utf8(output.unwrap().stdout)
                .unwrap()
                .trim()
                .parse::<f64>()
                .unwrap()
        };
        let [own, plain] = medians([&mut || rate("cufile"), &mut || rate("pread")]);
        let ratio = own / plain;
        println!(
            "reads of {mebibytes} MiB: {own:.1} GB/s, pread {plain:.1}: {ratio:.2} (at least 0.8: {})",
            verdict(ratio >= 0.8)
        );
    }
}

pub fn explore() {
    let (program, file) = (
        compile("examples/transfer.c"),
        tempfile::NamedTempFile::new().unwrap(),
    );
    std::fs::write(&file, vec![1; 100_000]).unwrap();
    let [rate] = medians([&mut || {
        let mut command = gds::Command::new(&program);
        command
            .arg("batch")
            .arg(file.path())
            .arg("/dev/null")
            .env_remove("LD_LIBRARY_PATH");
        let run = &command.explore().depth(4).jobs(1).run().unwrap().runs[0];
        run.cases as f64 / run.seconds
    }]);
    println!(
        "gds explore: {rate:.0} schedules/s on one core (at least 100: {})",
        verdict(rate >= 100.0)
    );
}
