//! A patcher in C, linked with a small runtime and run on the emulator. Its stores and calls are its answer.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use understudy_model::cpu::{Cpu, Span, Stop};
use understudy_model::patch::live::STEPS_MAX;
use understudy_model::patch::{Case, PATCHER_TOC, Patch, Step, Task, WRITES_MAX};
use understudy_sim::cpu::{self, Access, Program};

use super::Patching;
use crate::engine::{Driver, Response, Subject};
use crate::error::{Context, Error, Result};
use crate::setup::{find_program, run, write_sources};

pub const HEADER: &str = include_str!("../../../adapters/patcher/runtime.h");
/// The TOC pointer is 0x8000 past the start of the GOT.
pub const LAYOUT: &str = "ENTRY(patch_once) SECTIONS {
    .text 0x6a000000 : { *(.text* .rodata* .srodata*) }
    .got 0x6a080000 : { *(.got) *(.toc) }
    .data : { *(.data* .sdata*) }
    /DISCARD/ : { *(.eh_frame .note*) }
}";
const _: () = assert!(PATCHER_TOC == 0x6a08_8000);
pub const RUNTIME: &str = include_str!("../../../adapters/patcher/runtime.c");
/// The program, its stack and the emulator's own pages lie in here.
const PATCHER_MEMORY: Span = Span {
    address: PATCHER_TOC & !0xf_ffff,
    len: 0x10_0000,
};
/// What `mmap` gives for trampolines.
const CODE_MEMORY: Span = Span {
    address: 0x2b7f_5000_0000,
    len: 4096,
};

/// Instructions after which the patcher is taken to hang. It needs a few hundred.
const INSTRUCTIONS_MAX: usize = 200_000;
/// How much memory there is on each side of the function and the hook, for it to overrun.
const MARGIN: u64 = 256;
const PAGE: u64 = 4096;
/// As `runtime.h` has it.
const NOT_OFFERED: u64 = 0x7fff;

const TRIPLES: [(Cpu, &str); 7] = [
    (Cpu::I386, "i386-linux-gnu"),
    (Cpu::X86_64, "x86_64-linux-gnu"),
    (Cpu::Aarch64, "aarch64-linux-gnu"),
    (Cpu::Ppc32, "powerpc-linux-gnu"),
    (Cpu::Ppc64, "powerpc64-linux-gnu"),
    (Cpu::Ppc64Le, "powerpc64le-linux-gnu"),
    (Cpu::Riscv64, "riscv64-linux-gnu"),
];

/// Compiles C files in `work`, and links them with the runtime and any archives into one CPU's program in `out`.
pub fn link(
    cpu: Cpu,
    work: &Path,
    options: &[&str],
    sources: &[&str],
    archives: &[&Path],
    out: &Path,
) -> Result<()> {
    let triple = TRIPLES
        .iter()
        .find(|(one, _)| *one == cpu)
        .map_or("", |(_, triple)| triple);
    write_sources(
        work,
        [
            ("runtime.h", HEADER),
            ("runtime.c", RUNTIME),
            ("layout.ld", LAYOUT),
        ],
    )?;
    for (options, sources) in [(&[][..], &["runtime.c"][..]), (options, sources)] {
        run(Command::new(find_program("clang", "clang-19")?)
            .arg(format!("--target={triple}"))
            .args([
                "-c",
                "-O2",
                "-w",
                "-ffreestanding",
                "-nostdlibinc",
                "-fno-pic",
                "-fno-stack-protector",
                "-fno-strict-aliasing",
            ])
            .args(options.iter().chain(sources))
            .current_dir(work))?;
    }
    let objects = sources
        .iter()
        .chain(&["runtime.c"])
        .filter_map(|source| Some(Path::new(Path::new(source).file_name()?).with_extension("o")));
    // lld does not link ELFv1.
    let linker = match cpu {
        Cpu::Ppc64 => find_program("powerpc64-linux-gnu-ld", "binutils-powerpc64-linux-gnu")?,
        _ => find_program("ld.lld", "lld-19")?,
    };
    let mut command = Command::new(linker);
    run(command
        .args(["-static", "-T", "layout.ld", "-o"])
        .arg(out.join(triple))
        .args(objects)
        .args(archives)
        .current_dir(work))
    .map(drop)
}

/// The subject whose programs are in a folder.
pub fn open(folder: &Path) -> Result<Subject<Patching>> {
    let mut images = BTreeMap::new();
    for (cpu, path) in TRIPLES
        .map(|(cpu, triple)| (cpu, folder.join(triple)))
        .into_iter()
        .filter(|(_, path)| path.exists())
    {
        images.insert(cpu, fs::read(&path).in_file(&path)?);
    }
    let images = Arc::new(images);
    let driver = Driver::Contained(Box::new(move || {
        let (images, mut programs) = (images.clone(), BTreeMap::<Cpu, Program>::new());
        Box::new(move |case: &Case| {
            let cpu = case.abi.cpu();
            let program = match (programs.entry(cpu), images.get(&cpu)) {
                (Entry::Occupied(loaded), _) => loaded.into_mut(),
                (Entry::Vacant(slot), Some(image)) => {
                    slot.insert(Program::load(cpu, image).map_err(Error::caused_by)?)
                }
                (_, None) => return Ok(Response::Skipped("it has no build for the CPU".into())),
            };
            patch(program, case).map_err(Error::caused_by)
        })
    }));
    Ok(Subject {
        out_of_scope,
        ..Subject::driven("", driver)
    })
}

fn surroundings(case: &Case) -> [Span; 2] {
    [case.site, case.hook].map(|address| {
        let start = address.saturating_sub(MARGIN);
        Span::new(
            start,
            (2 * MARGIN).min(case.abi.cpu().address_max() - start),
        )
    })
}

/// Whether a patcher that reads on from the hook's first byte can get as far as this page.
pub fn is_reached_from_hook(case: &Case, page: u64) -> bool {
    let [site, hook] = surroundings(case);
    let may_be_mapped = |address: u64| {
        [site, hook, PATCHER_MEMORY, CODE_MEMORY]
            .iter()
            .any(|span| span.overlaps(Span::new(address, PAGE)))
    };
    let mut reached = case.hook / PAGE * PAGE;
    while may_be_mapped(reached) {
        reached = reached.wrapping_add(PAGE);
        if reached == page {
            return true;
        }
    }
    false
}

fn out_of_scope(case: &Case) -> Option<&'static str> {
    let context = &case.context;
    if surroundings(case)
        .iter()
        .any(|span| span.overlaps(PATCHER_MEMORY) || span.overlaps(CODE_MEMORY))
    {
        Some("the patcher itself is at that address")
    } else if context.site_prologue.len().max(context.hook_prologue.len()) as u64 >= MARGIN {
        Some("a prologue is too long")
    } else {
        let needs_sled = matches!(case.abi.cpu(), Cpu::Ppc64 | Cpu::Ppc64Le);
        (needs_sled && context.hook_sled < 20)
            .then_some("its hooks on 64-bit PowerPC must reserve five no-ops")
    }
}

fn patch(program: &mut Program, case: &Case) -> Result<Response<Patch>, cpu::Error> {
    let (context, request) = (&case.context, program.symbol("request")?);
    program.reset()?;
    let (machine, code) = (
        &mut program.machine,
        (context.keep_original && case.abi.cpu().word_size() == 8).then_some(CODE_MEMORY),
    );
    for span in surroundings(case).into_iter().chain(code) {
        machine.map(span, Access::Write)?;
    }
    let site_code = case.site_code();
    machine.write(
        case.site,
        &site_code[..site_code
            .len()
            .min((surroundings(case)[0].end() - case.site) as usize)],
    )?;
    machine.write(case.hook, &context.hook_prologue)?;
    let task = match context.live {
        Some(Task::Twice) => 1,
        Some(Task::Restore) => 2,
        Some(Task::UnknownSymbol) => 3,
        _ => 0,
    };
    let fields = [
        case.site,
        context.site_toc.unwrap_or(0),
        case.hook,
        context.hook_toc.unwrap_or(0),
        context.allocations.map_or(u64::MAX, u64::from),
        context
            .live
            .and_then(Task::failing_protect)
            .map_or(0, u64::from),
        task,
        code.map_or(0, |span| span.address),
    ];
    for (address, value) in (request..).step_by(8).zip(fields) {
        machine.write_u64(address, value)?;
    }

    match program.call(INSTRUCTIONS_MAX)? {
        None => {}
        Some(Stop::Endless) => {
            return Ok(Response::Hung(format!(
                "it has not returned after {INSTRUCTIONS_MAX} instructions"
            )));
        }
        Some(Stop::BadAccess(page)) => return Ok(Response::Faulted { page }),
        Some(Stop::Left(address)) => {
            return Ok(Response::Crashed(format!("it jumps to {address:#x}")));
        }
        Some(_) => {
            return Ok(Response::Crashed(
                "it traps, or meets an invalid instruction".into(),
            ));
        }
    }
    let results = request + 8 * fields.len() as u64;
    match (program.machine.read_number(results, 8)?, context.live) {
        (NOT_OFFERED, _) => Ok(Response::Skipped("it patches only by address".into())),
        (error @ 1.., None) => Ok(Response::Refused(format!("error {}", error as i64))),
        _ => answer(program, case, program.machine.read_number(results + 8, 8)?),
    }
}

/// The stores of the last call. RISC-V swaps only aligned words, so one may put back the zeros before the function.
fn stores(program: &Program, case: &Case) -> impl Iterator<Item = (u64, Vec<u8>)> {
    program
        .machine
        .stored()
        .map(|(address, bytes)| match bytes[..] {
            [0, 0, first, second] if case.abi.cpu() == Cpu::Riscv64 && address + 2 == case.site => {
                (case.site, vec![first, second])
            }
            _ => (address, bytes),
        })
}

/// What the last call stored outside the program's own memory.
fn answer(program: &Program, case: &Case, original: u64) -> Result<Response<Patch>, cpu::Error> {
    let (machine, is_live) = (&program.machine, case.context.live.is_some());
    let written = Span::merged(
        stores(program, case)
            .map(|(address, bytes)| Span::new(address, bytes.len() as u64))
            .filter(|span| !program.extent.contains(span.address)),
    );
    let steps = is_live.then(|| steps(program, case)).transpose()?;
    if written.len() > WRITES_MAX || steps.as_ref().is_some_and(|steps| steps.len() > STEPS_MAX) {
        return Ok(Response::Crashed("it writes all over memory".into()));
    }
    let mut patch = steps.map_or_else(Patch::default, Patch::by_steps);
    for span in written {
        let mut bytes = vec![0; span.len as usize];
        machine.read(span.address, &mut bytes)?;
        patch = match CODE_MEMORY.covers(span) {
            true => patch.allocating(span.address, bytes),
            false if is_live => patch,
            false => patch.and(span.address, bytes),
        };
    }
    Ok(Response::Answer(if original == 0 {
        patch
    } else {
        patch.with_original(original)
    }))
}

/// Its stores, with the calls that the runtime's journal puts among them.
fn steps(program: &Program, case: &Case) -> Result<Vec<Step>, cpu::Error> {
    let cpu = program.machine.cpu();
    let (journal, mut entry, mut steps) = (
        Span::new(program.symbol("journal")?, 4 * cpu.word_size()),
        Vec::new(),
        Vec::new(),
    );
    for (address, bytes) in stores(program, case) {
        if journal.contains(address) {
            entry.push(cpu.byte_order().number(&bytes));
        } else if !program.extent.contains(address) && !CODE_MEMORY.contains(address) {
            steps.push(Step::store(address, bytes));
        }
        if let [address, len, detail, kind] = entry[..] {
            entry.clear();
            steps.push(match kind {
                0 => Step::Protect {
                    address,
                    len,
                    writable: detail & 2 != 0,
                    executable: detail & 4 != 0,
                },
                1 => Step::ProtectFails,
                2 => Step::Flush { address, len },
                3 => Step::Wait,
                _ if detail == 0 => Step::Succeeds,
                _ => Step::Fails,
            });
        }
    }
    Ok(steps)
}
