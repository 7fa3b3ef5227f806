//! The pictures of findings about a whole function: its old code, a patcher's steps, and a call's path.

use understudy_model::code::Sweep;
use understudy_model::cpu::{Executed, Span};
use understudy_model::patch::library::Entrance;
use understudy_model::patch::oracle::Breach;
use understudy_model::patch::rules::{
    BRANCH_INTO_PATCH, NOT_RESTORED, OVERRUN, PAGE_PROTECTION, TORN_PATCH,
};
use understudy_model::patch::{Abi, Case, Entry, Flaw, Scene, Step};
use understudy_sim::cpu::Error;
use understudy_sim::patch::Caller;

use super::threads;
use crate::disassembly::Disassembler;
use crate::report::{Line, Picture};

/// How many instructions are shown after the last that matters.
const TRAIL: usize = 2;
/// The most instructions of a path.
const PATH_SHOWN: usize = 16;
/// The most bytes of a function that are disassembled.
const LISTED_LEN_MAX: usize = 256;
/// What is shown of a function on which a subject has crashed.
const START_LEN: usize = 20;

pub fn is_about_steps(breach: &Breach) -> bool {
    [&TORN_PATCH, &PAGE_PROTECTION, &NOT_RESTORED].contains(&breach.violation.rule)
        || breach.violation.cause == Flaw::UnknownSymbol
}

fn place(case: &Case, address: u64) -> String {
    let near = [("function", case.site), ("hook", case.hook)]
        .into_iter()
        .filter(|(_, start)| address.abs_diff(*start) < 8192);
    let nearest = near.min_by_key(|(_, start)| address.abs_diff(*start));
    nearest.map_or(format!("{address:#x}"), |(name, start)| {
        format!("{name}{:+}", address.wrapping_sub(start) as i64)
    })
}

fn listing(rows: Vec<([String; 3], Option<String>)>) -> Picture {
    let width = |column: usize| {
        rows.iter()
            .map(|(cells, _)| cells[column].len())
            .max()
            .unwrap_or(0)
    };
    let (first, second) = (width(0), width(1));
    let line = |([a, b, c], label): ([String; 3], _)| Line {
        text: format!("{a:first$}  {b:second$}  {c}")
            .trim_end()
            .to_owned(),
        label,
    };
    Picture::Listing {
        lines: rows.into_iter().map(line).collect(),
    }
}

/// The function as it was, with brackets around the bytes that are overwritten.
pub fn overwritten(scene: &Scene, breach: &Breach) -> Picture {
    let (case, code) = (scene.case, scene.case.site_code());
    let disassembler = Disassembler::in_state(case.abi.cpu(), case.abi == Abi::Thumb);
    let is_written = |address: u64| {
        scene
            .patch
            .writes()
            .iter()
            .any(|write| write.span().contains(address))
    };
    let (mut rows, mut offset, mut shown) = (Vec::new(), 0, 0);
    let start = &code[..code.len().min(LISTED_LEN_MAX)];
    for (_, instruction) in Sweep::new(case.abi.cpu(), case.site_pointer(), start) {
        let (address, rest) = (case.site + offset as u64, &code[offset..]);
        let len = usize::from(instruction.len).min(rest.len());
        let span = Span::new(address, len as u64);
        let marked = Vec::from_iter((address..).map(is_written).zip(&rest[..len]));
        let bytes = marked.chunk_by(|a, b| a.0 == b.0).map(|part| {
            let digits = String::from_iter(part.iter().map(|(_, byte)| format!("{byte:02x}")));
            if part[0].0 {
                format!("[{digits}]")
            } else {
                format!(" {digits}")
            }
        });
        // Decoding at the offset makes a branch's target an offset too.
        let text = disassembler
            .decode(offset as u64, &rest[..len])
            .map_or("(data)".to_owned(), |(_, text)| text);
        let beyond = if case
            .context
            .site_len
            .is_some_and(|len| offset as u64 == len)
        {
            "  <- past the end"
        } else {
            ""
        };
        let label = breach.at.filter(|at| span.contains(*at)).map(|_| {
            if breach.step.is_some() {
                "paused before this".into()
            } else if breach.violation.cause == Flaw::CutInstruction {
                "the trampoline ends inside this".into()
            } else {
                breach.text.clone()
            }
        });
        if label.is_some() || marked.iter().any(|(is_written, _)| *is_written) {
            shown = rows.len() + 1;
        }
        rows.push((
            [
                format!("+{offset}"),
                bytes.collect(),
                format!("{text}{beyond}"),
            ],
            label,
        ));
        offset += len;
    }
    rows.truncate(shown + TRAIL);
    rows.insert(
        0,
        (
            [String::new(), "[overwritten]".into(), "the old code".into()],
            None,
        ),
    );
    listing(rows)
}

/// The instructions that a patcher was to move.
pub fn start_of_function(case: &Case) -> Picture {
    let cpu = case.abi.cpu();
    let disassembler = Disassembler::in_state(cpu, case.abi == Abi::Thumb);
    let code = &case.context.site_code;
    let mut rows = Vec::new();
    for (pointer, instruction) in Sweep::new(cpu, case.site_pointer(), code) {
        let offset = (pointer - case.site_pointer()) as usize;
        if offset >= START_LEN {
            break;
        }
        let bytes = &code[offset..code.len().min(offset + usize::from(instruction.len))];
        let text = disassembler.decode(offset as u64, bytes);
        rows.push([
            format!("+{offset}"),
            hex::encode(bytes),
            text.map_or("(data)".into(), |(_, text)| text),
        ]);
    }
    Picture::table(["the function starts", "", ""], rows)
}

/// A branch into a function. Its target is counted from the function's start.
pub fn branch(case: &Case, entrance: &Entrance) -> Picture {
    let cpu = case.abi.cpu();
    let address = entrance.from as u64 & cpu.address_max();
    let decoded = Disassembler::in_state(cpu, entrance.is_thumb).decode(address, &entrance.code);
    let cells = [
        entrance.place.replace('`', ""),
        hex::encode(&entrance.code),
        decoded.map_or(String::new(), |(_, text)| text),
    ];
    listing(vec![(
        cells,
        Some(format!("goes to `{}`+{}", case.name, entrance.offset)),
    )])
}

/// What a patcher did, in order.
pub fn steps(case: &Case, steps: &[Step], breach: &Breach) -> Picture {
    let rows = steps.iter().enumerate().map(|(index, step)| {
        let (verb, object) = match step {
            Step::Protect {
                address,
                len,
                writable,
                executable,
            } => {
                let rights = format!(
                    "r{}{}",
                    if *writable { 'w' } else { '-' },
                    if *executable { 'x' } else { '-' }
                );
                (
                    "mprotect",
                    format!("{len} bytes at {} as {rights}", place(case, *address)),
                )
            }
            Step::ProtectFails => ("mprotect", "fails".into()),
            Step::Store(write) => (
                "store",
                format!(
                    "{} at {}",
                    hex::encode(&write.bytes),
                    place(case, write.address)
                ),
            ),
            Step::Flush { address, len } => {
                ("flush", format!("{len} bytes at {}", place(case, *address)))
            }
            Step::Succeeds => ("return", "success".into()),
            Step::Fails => ("return", "an error".into()),
            Step::Wait => ("wait", String::new()),
            Step::CatchTraps => ("catch", "traps".into()),
            Step::StopThreads => ("stop", "the threads".into()),
            Step::Lock => ("lock", String::new()),
            Step::Unlock => ("unlock", String::new()),
            _ => ("resume", "the threads".into()),
        };
        (
            [format!("step {}", index + 1), verb.into(), object],
            (breach.step == Some(index)).then(|| breach.text.clone()),
        )
    });
    listing(rows.collect())
}

/// The first instructions that a call ran in the patched code.
pub fn path(scene: &Scene, path: &[Executed]) -> Picture {
    let after_trampoline = path
        .iter()
        .take(PATH_SHOWN)
        .rposition(|step| scene.is_allocated(step));
    let shown = after_trampoline.map_or(PATH_SHOWN, |last| PATH_SHOWN.min(last + 2 + TRAIL));
    let disassemblers =
        [false, true].map(|is_thumb| Disassembler::in_state(scene.case.abi.cpu(), is_thumb));
    let mut rows = Vec::new();
    for step in path.iter().take(shown) {
        let address = step.span.address;
        let bytes = scene.bytes(step.span);
        let text = disassemblers[usize::from(step.is_thumb)]
            .decode(address, bytes)
            .map_or("(invalid)".to_owned(), |(_, text)| text);
        let mut blocks = scene.patch.allocated().iter();
        let place = match blocks.find(|block| block.span().contains(address)) {
            Some(block) => format!("allocated+{}", address - block.address),
            None => place(scene.case, address),
        };
        rows.push([place, hex::encode(bytes), text]);
    }
    Picture::table(["the call runs", "", ""], rows)
}

/// What the patched bytes do when they are entered where a scan says that they can be.
pub fn confirmation(
    caller: &mut Caller,
    scene: &Scene,
    breach: &Breach,
) -> Result<Option<String>, Error> {
    let (case, rule) = (scene.case, breach.violation.rule);
    let thumb_bit = case.site_pointer() - case.site;
    let address = match breach
        .at
        .filter(|at| at.wrapping_sub(case.site) < case.context.site_code.len() as u64)
    {
        Some(at) if breach.violation.cause == Flaw::RestartedCall => at,
        Some(at) if *rule == TORN_PATCH => {
            let code = &case.context.site_code[(at - case.site) as usize..];
            let mut sweep = Sweep::new(case.abi.cpu(), at | thumb_bit, code);
            at + sweep
                .next()
                .map_or(0, |(_, instruction)| u64::from(instruction.len))
        }
        Some(at)
            if *rule == BRANCH_INTO_PATCH
                || (*rule == OVERRUN && breach.violation.cause != Flaw::IntoPadding) =>
        {
            at
        }
        _ => return Ok(None),
    };
    let entry = Entry {
        address: address | thumb_bit,
        preset: None,
    };
    let (before, _) = threads::call(caller, scene, &scene.memory_after(&[]), entry, 0)?;
    let (after, _) = threads::call(caller, scene, &scene.memory, entry, 0)?;
    let start = Breach {
        text: format!(
            "run from +{} on the emulator, the patched code",
            address - case.site
        ),
        ..breach.clone()
    };
    Ok((after != before).then(|| after.blame(scene, &[before], start).text))
}
