//! A case for each function of a library.

use understudy_model::code::Sweep;
use understudy_model::cpu::{Cpu, Span};
use understudy_model::patch::function::SITE_CODE_LEN;
use understudy_model::patch::isa::aarch64;
use understudy_model::patch::library::{Entrance, Surroundings};
use understudy_model::patch::{Abi, Case, PATCHER_TOC, PROLOGUE_LEN_MAX, Write};

use super::flow;
use super::library::{Function, Library};
use crate::error::{Error, Result};
use crate::patch::generate;
use crate::report::Remark;

/// No known patcher writes more.
const PATCH_LEN_MAX: usize = 64;
/// Where the library is taken to be: just above what a shim maps, as Linux would have it. The hook is out of any
/// short branch's reach, as another library's often is.
const BASE: u64 = 0x3a5c_7200_0000;
const HOOK: u64 = 0x3e12_1456_7890;
/// The most of a library that lies in one piece there. It keeps a kernel's high addresses clear of the hook.
const EXTENT_MAX: u64 = 1 << 30;
/// How much a case holds of a literal, or of a function that is called.
const NEIGHBOUR_LEN: usize = 16;

/// A case for each function that is wanted, and what is worth knowing about the rest.
pub fn of(library: &Library, symbols: &[String]) -> Result<(Vec<Case>, Vec<Remark>)> {
    let bare = |symbol: &String| {
        symbol
            .trim()
            .split('@')
            .next()
            .unwrap_or_default()
            .to_owned()
    };
    let wanted = Vec::from_iter(symbols.iter().map(bare));
    let is_defined = |name: &String| {
        library
            .functions
            .iter()
            .any(|function| function.names.contains(name))
    };
    if let Some(unknown) = wanted.iter().find(|name| !is_defined(name)) {
        return Err(Error::new(format!("it defines no function `{unknown}`")));
    }
    let mut cases = Vec::new();
    let mut indirect = Vec::new();
    let mut without_size = Vec::new();
    for (function, entrances) in library.functions.iter().zip(entrances(library)) {
        let mut names = function.names.iter();
        let Some(name) = names.find(|name| wanted.is_empty() || wanted.contains(name)) else {
            continue;
        };
        if function.is_indirect {
            indirect.push(name.clone());
            continue;
        }
        if !function.is_sized {
            without_size.push(name.clone());
        }
        cases.push(case(library, function, name, entrances));
    }
    let remarks = [
        Remark::about(
            "indirect functions, left out because their code only chooses an implementation",
            indirect,
        ),
        Remark::about(
            "functions with no size, taken to run up to the next symbol",
            without_size,
        ),
    ];
    Ok((cases, remarks.into_iter().flatten().collect()))
}

/// For each function, the direct branches that land after its first byte and near its local entry point.
fn entrances(library: &Library) -> Vec<Vec<Entrance>> {
    let mut all = vec![Vec::<Entrance>::new(); library.functions.len()];
    for branch in flow::branches(library) {
        let Some(index) = library.function_before(branch.to) else {
            continue;
        };
        let function = &library.functions[index];
        let offset = branch.to - function.span.address;
        if !(1..function.local_entry + SITE_CODE_LEN).contains(&offset) {
            continue;
        }
        let source = library.abi.cpu().code_address(branch.from);
        // One from inside and one from outside are enough for each place, if no patch could overwrite them.
        let stands_for_it = |known: &Entrance| {
            let is_inside = (known.from as u64) < function.span.len;
            known.offset == offset
                && is_inside == function.span.contains(source)
                && known.from as u64 > SITE_CODE_LEN
        };
        if !all[index].iter().any(stands_for_it) {
            let code = library.code(source);
            all[index].push(Entrance::new(
                offset,
                source.wrapping_sub(function.span.address) as i64,
                library.place(source),
                code[..code.len().min(branch.len.into())].to_vec(),
                source != branch.from,
            ));
        }
    }
    all
}

fn case(library: &Library, function: &Function, name: &str, entrances: Vec<Entrance>) -> Case {
    let span = function.span;
    let abi = library.abi.in_state(function.is_thumb);
    let cpu = abi.cpu();
    let before = (span.address - library.start()) % EXTENT_MAX;
    let site = (BASE + before) & cpu.address_max();
    let mut case = Case::new(abi, site, HOOK & cpu.address_max());
    case.name = name.to_owned();
    case.context.hook_thumb = function.is_thumb;
    if cpu.has_toc() {
        case.hook = PATCHER_TOC - 0x100_0000;
        let hook_entry = if abi == Abi::Ppc64ElfV2 { 8 } else { 0 };
        generate::add_tocs(
            &mut case,
            (site, function.local_entry),
            (PATCHER_TOC, hook_entry),
        );
    }
    // A patcher may read all of a function, to see what branches back to its start.
    let code = library.code(span.address);
    let len = span
        .len
        .max(function.local_entry + SITE_CODE_LEN)
        .min(PROLOGUE_LEN_MAX);
    let code = &code[..code.len().min(len as usize)];
    let context = &mut case.context;
    context.site_len = Some(span.len);
    context.site_code = code.to_vec();
    // A patch may run on past the section's end, and a store there must not look like no store.
    if code.len() < PATCH_LEN_MAX {
        context.site_code.resize(PATCH_LEN_MAX, 0);
    }
    context.site_prologue = code[..code.len().min(function.local_entry as usize)].to_vec();
    let protection = abi.convention().protection;
    if library.has_landing_pads
        && protection.is_some_and(|protection| protection.accepts_call(code))
    {
        context.bti = cpu == Cpu::Aarch64;
        context.cet = !context.bti;
        context.site_prologue = code[..4].to_vec();
        context.hook_prologue = if context.bti {
            aarch64::BTI_C.to_le_bytes().into()
        } else {
            code[..4].to_vec()
        };
    }

    let mut around = Surroundings::default();
    around.padding = padding_after(library, function);
    let next = span.end() + around.padding;
    if !library.code(next).is_empty() {
        around.next = library.place(next);
    }
    around.entrances = entrances;
    around.extent = [
        before,
        library.end().saturating_sub(span.address).min(EXTENT_MAX),
    ];
    around.neighbours = neighbours(library, function, site);
    context.library = Some(around);
    case
}

/// How many bytes of padding follow a function, as far as a patch could reach.
fn padding_after(library: &Library, function: &Function) -> u64 {
    const TRACEBACK_TABLE_LEN: u64 = 12;
    let cpu = library.abi.cpu();
    let end = function.span.end();
    let room = library.room_after(function.span).min(SITE_CODE_LEN);
    let mut padding = 0;
    // On 64-bit PowerPC a traceback table may follow, which starts with a word of zeros.
    if cpu.has_toc() && library.code(end).starts_with(&[0; 4]) && room >= TRACEBACK_TABLE_LEN {
        padding = TRACEBACK_TABLE_LEN;
    }
    let thumb_bit = u64::from(function.is_thumb);
    let mut sweep = Sweep::new(cpu, 0, &[]);
    while padding < room {
        let code = library.code(end + padding);
        sweep.restart((end + padding) | thumb_bit, code);
        match sweep.next() {
            Some((_, instruction)) if instruction.is_padding => {
                padding += u64::from(instruction.len)
            }
            // On x86 an odd zero would be read together with what follows.
            _ if cpu.instruction_alignment() == 1
                && code.first() == Some(&0)
                && padding + 1 == room =>
            {
                padding += 1
            }
            _ => break,
        }
    }
    padding.min(room)
}

/// What a patcher may read as it moves the first instructions: their literals, and the functions that they call.
fn neighbours(library: &Library, function: &Function, site: u64) -> Vec<Write> {
    let cpu = library.abi.cpu();
    let start = function.span.address;
    let code = library.code(start);
    let len = function.span.len.min(function.local_entry + SITE_CODE_LEN);
    let mut sweep = Sweep::new(
        cpu,
        function.pointer(),
        &code[..code.len().min(len as usize)],
    );
    let mut neighbours = Vec::new();
    let held_len = function.span.len.min(PROLOGUE_LEN_MAX);
    let held = Span::new(start, held_len.saturating_sub(NEIGHBOUR_LEN as u64));
    while let Some((_, instruction)) = sweep.next() {
        let target = match instruction.control.direct_target() {
            Some(pointer) => Some(cpu.code_address(pointer)),
            None => sweep.literal(),
        };
        if let Some(address) = target.filter(|address| !held.contains(*address)) {
            let bytes = library.code(address);
            let place = site.wrapping_add(address.wrapping_sub(start)) & cpu.address_max();
            if !bytes.is_empty() {
                neighbours.push(Write::new(
                    place,
                    bytes[..bytes.len().min(NEIGHBOUR_LEN)].to_vec(),
                ));
            }
        }
    }
    neighbours
}
