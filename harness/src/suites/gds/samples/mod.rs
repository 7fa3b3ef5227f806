//! `cufile_sample_utils.h` from NVIDIA's GPUDirect Storage samples, compiled where it lies.

mod defects;

use std::path::Path;
use std::process::Command;

use understudy_model::gds::codes::CUDA;
use understudy_model::gds::helpers::{DRAWS, samples_twin};
use understudy_sim::gds::kit;

use super::{Case, CryptoFault, Gds, Library, ReadFault, Task};
use crate::engine::{Adapter, Driver, Launch, Subject};
use crate::error::{Context, Error, Result};
use crate::setup::{
    ADAPTER, Builtin, Origin, Recipe, Release, WIRE, Workshop, find_file, find_program, run,
    write_sources,
};

const FILE: &str = "cufile_sample_utils.h";
const GLUE: &str = include_str!("../../../../adapters/cufile-samples/adapter.cc");

pub const REAL: Builtin<Gds> = Builtin {
    name: "cufile-samples",
    releases: &[Release::Supplied(FILE)],
    recipe: Some(Recipe {
        own_build: "a cufile_sample_utils.h, or a folder that has one",
        glue: &[
            GLUE,
            WIRE.1,
            kit::TEMPLATES[0].1,
            kit::TEMPLATES[1].1,
            kit::TEMPLATES[2].1,
            kit::TEMPLATES[3].1,
            kit::TEMPLATES[4].1,
            kit::TEMPLATES[5].1,
            env!("CARGO_PKG_VERSION"),
        ],
        source_extensions: &["h"],
        build,
        open: |folder, _| {
            let adapter = Adapter {
                launch: Launch::adapter_in(folder),
                encode,
                decode: crate::engine::decode,
                buffers: false,
            };
            Ok(defects::declare(Subject::driven(
                "",
                Driver::Adapter(adapter),
            )))
        },
    }),
};

pub const TWIN: Builtin<Gds> = Builtin {
    name: "cufile-samples-twin",
    releases: &[Release::Linked("", || {
        defects::declare(Subject::pure("", |case: &Case| {
            case.task().map(|task| samples_twin::perform(task).into())
        }))
    })],
    recipe: None,
};

fn build(workshop: &Workshop, origin: Origin, out: &Path) -> Result<String> {
    let path = origin.path("cufile-samples")?;
    let source = find_file(path, FILE)
        .ok_or(format!("this folder has no {FILE}"))
        .in_file(path)?;
    let (compiler, scratch, headers) = (
        find_program("c++", "g++")?,
        workshop.scratch()?,
        kit::headers(),
    );
    let own = [
        ("adapter.cc", GLUE),
        ("probe.cc", "#include <openssl/evp.h>\n"),
        WIRE,
    ];
    write_sources(
        scratch.path(),
        headers
            .iter()
            .map(|(name, text)| (*name, text.as_str()))
            .chain(own),
    )?;
    std::os::unix::fs::symlink(&source, scratch.path().join(FILE)).in_file(scratch.path())?;
    let compile = |arguments: &[&str]| {
        let mut command = Command::new(&compiler);
        command
            .args(["-w", "-U_FORTIFY_SOURCE", "-I."])
            .args(arguments)
            .current_dir(scratch.path());
        command
    };
    run(&mut compile(&["-E", "probe.cc"])).map_err(|_| {
        Error::not_ready("OpenSSL's headers are missing; on Debian, install libssl-dev")
    })?;
    // Without optimisation, the helpers' buffers lie where the adapter has wiped the stack.
    run(
        compile(&["-O0", "-pthread", "adapter.cc", "-lcrypto", "-ldl", "-o"])
            .arg(out.join(ADAPTER)),
    )
    .map_err(|error| error.about(source.display()))?;
    Ok(String::new())
}

fn padded(bytes: &[u8], len: usize) -> impl Iterator<Item = u8> {
    bytes.iter().copied().chain(std::iter::repeat(0)).take(len)
}

fn encode_library(library: &Library, out: &mut Vec<u8>) {
    let (fault, symbol) = match &library.fault {
        None => (0, ""),
        Some(CryptoFault::Missing(symbol)) => (1, symbol.as_str()),
        Some(CryptoFault::NoContext) => (2, ""),
        Some(_) => (3, ""),
    };
    out.extend(
        [library.release as u64, fault]
            .into_iter()
            .flat_map(u64::to_le_bytes),
    );
    out.extend(padded(symbol.as_bytes(), 47).chain([0]));
}

/// As `adapter.cc` has it: the kind, a flag, the length, an offset, a count, a fault and its place.
fn encode(case: &Case, out: &mut Vec<u8>) {
    let task = case.task().expect("it is in scope");
    let numbers = match *task {
        Task::FileDigest(ref task) => {
            let (fault, place) = match task.fault {
                Some(ReadFault::Short(len)) => (1, len),
                Some(ReadFault::Truncated(len)) => (2, len),
                Some(ReadFault::Error(at)) => (3, at),
                _ => (0, 0),
            };
            [
                0,
                task.len.is_some().into(),
                task.len.unwrap_or(0),
                0,
                task.bytes,
                fault,
                place,
            ]
        }
        Task::DeviceDigest(ref task) => {
            let (fault, place) = task.failing_byte.map_or((0, 0), |byte| (3, byte));
            [1, 1, task.len, task.offset, task.bytes, fault, place]
        }
        Task::FileSize(len) => [3, len.is_some().into(), len.unwrap_or(0), 0, 0, 0, 0],
        Task::RandomOffsets(len) => [4, 1, len, 0, DRAWS.into(), 0, 0],
        Task::DescribeResult { result, errno } => [5, 1, 0, result as u64, 0, 0, errno as u64],
        Task::DescribeStatus { code, cuda } => [6, 1, 0, code as u64, 0, 0, cuda as u64],
        Task::DescribeCuda { code, driver } => [7, driver.into(), 0, 0, 0, 0, code as u64],
        Task::CheckCall { code, driver } => [8, driver.into(), 0, 0, 0, 0, code as u64],
        _ => [2, 0, 0, 0, 0, 0, 0],
    };
    let crypto = task.crypto().cloned().unwrap_or_default();
    let flags = [crypto.earlier.is_some(), crypto.overlapped].map(u64::from);
    out.extend(numbers.into_iter().chain(flags).flat_map(u64::to_le_bytes));
    encode_library(&crypto.earlier.unwrap_or_default(), out);
    encode_library(&crypto.library, out);
    out.extend(padded(
        if let Task::PrintDigest(digest) = task {
            digest
        } else {
            &[]
        },
        32,
    ));
    let row = CUDA.iter().find(|row| row.0 as u64 == numbers[6]);
    out.extend(padded(
        row.map_or("", |row| if numbers[1] == 1 { row.2 } else { row.1 })
            .as_bytes(),
        64,
    ));
}
