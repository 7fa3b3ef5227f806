//! Arm's gator driver: its own `gator_backtrace.c`, compiled for the host against a stand-in kernel.

use std::path::Path;
use std::process::Command;

use understudy_model::frames::gator_twin::{self as twin, Build, Interrupt, Mode, Record};
use understudy_model::frames::{Sample, Stack};

use super::{Frames, blob, words};
use crate::engine::{Adapter, Driver, Launch, Settings, Subject, Worker};
use crate::error::{Context, Error, Result};
use crate::setup::{
    ADAPTER, Builtin, Origin, Recipe, Release, WIRE, Workshop, find_program, run, write_sources,
};

mod defects;
mod prediction;

const FILE: &str = "gator_backtrace.c";
const SOURCES: [(&str, &str); 3] = [
    (
        "request.h",
        include_str!("../../../../../adapters/gator/request.h"),
    ),
    (
        "kernel.c",
        include_str!("../../../../../adapters/gator/kernel.c"),
    ),
    (
        "adapter.c",
        include_str!("../../../../../adapters/gator/adapter.c"),
    ),
];

pub const REAL: Builtin<Frames> = Builtin {
    name: "gator",
    releases: &[Release::Supplied(FILE)],
    recipe: Some(Recipe {
        own_build: "a gator_backtrace.c, or a folder that has one",
        glue: &[SOURCES[0].1, SOURCES[1].1, SOURCES[2].1, WIRE.1],
        source_extensions: &["c"],
        build,
        open: |folder, _| {
            let encode = |sample: &Sample, out: &mut Vec<u8>| {
                encode(
                    &Interrupt::of(sample).expect("it is in scope"),
                    &sample.stack,
                    false,
                    out,
                );
            };
            let adapter = Adapter {
                launch: Launch::adapter_in(folder),
                encode,
                decode: crate::engine::decode,
                buffers: true,
            };
            Ok(declared(Subject::driven("", Driver::Adapter(adapter))))
        },
    }),
};

pub const TWIN: Builtin<Frames> = Builtin {
    name: "gator-twin",
    releases: &[Release::Linked("", || {
        declared(Subject::pure("", twin::backtrace))
    })],
    recipe: None,
};

fn declared(subject: Subject<Frames>) -> Subject<Frames> {
    let out_of_scope = |sample: &Sample| {
        Interrupt::of(sample)
            .is_none()
            .then_some("it unwinds only Arm CPUs")
    };
    defects::declare(Subject {
        out_of_scope,
        ..subject
    })
}

fn build(workshop: &Workshop, origin: Origin, out: &Path) -> Result<String> {
    let path = origin.path("gator")?;
    let source = [
        path.to_owned(),
        path.join(FILE),
        path.join("driver").join(FILE),
    ]
    .into_iter()
    .find(|file| file.is_file());
    let source = source
        .ok_or(format!("this folder has no {FILE}"))
        .in_file(path)?;
    let (cc, scratch) = (find_program("cc", "gcc")?, workshop.scratch()?);
    let work = scratch.path();
    write_sources(
        work,
        SOURCES
            .into_iter()
            .chain([WIRE, ("asm/stacktrace.h", ""), ("linux/stacktrace.h", "")]),
    )?;
    std::os::unix::fs::symlink(&source, work.join(FILE)).in_file(work)?;
    let mut link = Command::new(&cc);
    for (
        index,
        Build {
            is_64_bit,
            is_module,
            minor,
            always_unwinds,
        },
    ) in Build::ALL.into_iter().enumerate()
    {
        let object = format!("{index}.o");
        run(Command::new(&cc)
            .args([
                "-c",
                "-O2",
                "-w",
                "-nostdinc",
                "-fno-strict-aliasing",
                "-I.",
                "kernel.c",
                "-o",
                &object,
            ])
            .args([
                format!("-DSAMPLE=sample_{index}"),
                format!("-DMINOR={minor}"),
                format!("-DIS_64_BIT={}", u8::from(is_64_bit)),
            ])
            .args(is_module.then_some("-DMODULE"))
            .args(always_unwinds.then_some("-DGATOR_KERNEL_STACK_UNWINDING"))
            .current_dir(work))?;
        link.arg(object);
    }
    run(link
        .args(["-O2", "-w", "adapter.c", "-o"])
        .arg(out.join(ADAPTER))
        .current_dir(work))?;
    Ok(String::new())
}

/// As `request.h` has it.
fn encode(interrupt: &Interrupt, stack: &Stack, wants_records: bool, out: &mut Vec<u8>) {
    let (mode, callers) = match &interrupt.mode {
        Mode::Unknown => (0, &[][..]),
        Mode::User => (1, &[][..]),
        Mode::Compat => (2, &[][..]),
        Mode::Kernel(callers) => (3, &callers[..]),
    };
    let flags = [wants_records, interrupt.unwinds_kernel, interrupt.has_room].map(u64::from);
    words(
        flags
            .into_iter()
            .chain([interrupt.build as u64, interrupt.depth, mode])
            .chain(interrupt.registers),
        out,
    );
    words(
        [
            interrupt.handler,
            stack.address,
            callers.len() as u64,
            interrupt.files.len() as u64,
        ],
        out,
    );
    words(
        callers.iter().copied().chain(
            interrupt
                .files
                .iter()
                .flat_map(|file| [file.address, file.len]),
        ),
        out,
    );
    blob(&stack.bytes, out);
}

/// Everything that the real sampler writes for each interrupt, kernel paths and framing included.
pub fn records(
    real: &Subject<Frames>,
    interrupts: &[(Interrupt, Stack)],
) -> Result<Vec<Vec<Record>>> {
    let Driver::Adapter(adapter) = &real.driver else {
        return Err(Error::new("the subject has no process of its own"));
    };
    let (mut requests, mut all) = (Vec::new(), Vec::new());
    interrupts
        .iter()
        .for_each(|(interrupt, stack)| encode(interrupt, stack, true, &mut requests));
    let fault = Worker::start(&adapter.launch)?.exchange(
        &requests,
        interrupts.len(),
        Settings::default().timeout,
        |line| {
            serde_json::from_slice(line)
                .map(|records| all.push(records))
                .context("gator's records")
        },
    )?;
    fault.map_or(Ok(all), |_| Err(Error::new("gator crashed or hung")))
}
