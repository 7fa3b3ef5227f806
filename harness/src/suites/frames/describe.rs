//! The words and pictures of findings. No verdict depends on them.

use understudy_model::frames::flow::{self, Flow};
use understudy_model::frames::oracle::{self, Fault, Pair};
use understudy_model::frames::reference::Code;
use understudy_model::frames::{Arch, Backtrace, Corruption, Sample, rules, slot};

use super::map::Map;
use crate::disassembly::Disassembler;
use crate::engine::Description;
use crate::report::{Line, Picture};

/// The most instructions on each side of the one that is pointed at.
pub const REACH: usize = 5;
/// The most frames of a stack that are shown, from a little before the first wrong one.
pub const FRAMES_SHOWN: usize = 8;

pub const NO_TABLE_REMEDY: &str = "assembly needs .cfi_startproc and .cfi_endproc, and C needs -fasynchronous-unwind-tables or -g";

pub fn disassembler(arch: Arch, thumb: bool) -> Disassembler {
    if thumb {
        Disassembler::thumb()
    } else {
        Disassembler::new(arch.cpu())
    }
}

/// The code around `focus`, decoded from `from`, with the table's rule for the CFA wherever it changes.
pub fn listing(map: &Map, from: u64, focus: u64, thumb: bool, label: &str) -> Vec<Line> {
    let Some((binary, focus_in_file)) = map.find(focus) else {
        return Vec::new();
    };
    let end = map.function(focus).span.end();
    let arch = binary.headers.arch();
    let mut rows = Vec::new();
    let mut address = from;
    let (disassembler, mut after) = (disassembler(arch, thumb), 0);
    while address < end && after <= REACH {
        let in_file = focus_in_file.wrapping_add(address.wrapping_sub(focus));
        let code = binary.code(in_file);
        let unknown = (if thumb { 2 } else { 4 }, "(unknown)".to_owned());
        let (len, text) = disassembler.decode(in_file, code).unwrap_or(unknown);
        rows.push((address, text));
        after += usize::from(address >= focus);
        // Data may follow a return.
        if after > 0
            && code
                .get(..len)
                .is_none_or(|code| flow::of(arch, thumb, code) == Flow::Return)
        {
            break;
        }
        address += len as u64;
    }
    let rows = &rows[rows.len().saturating_sub(after + REACH)..];
    let mut shown = None;
    let mut listed = Vec::new();
    for (address, text) in rows {
        let cfa = map.row(*address).map(|row| row.cfa_text(arch));
        let rule = if cfa == shown {
            ""
        } else {
            cfa.as_deref().unwrap_or("no rule")
        };
        listed.push(Listed {
            place: map.location(*address),
            text: text.clone(),
            rule: rule.to_owned(),
            is_focus: *address == focus,
        });
        shown = cfa;
    }
    in_columns(&listed, label)
}

/// One instruction of a listing.
pub struct Listed {
    pub place: String,
    pub text: String,
    /// Empty unless it changes here.
    pub rule: String,
    pub is_focus: bool,
}

impl Listed {
    /// A long mangled name would push the instruction off the screen, and the finding has it already.
    fn short_place(&self) -> &str {
        const NAME_LEN_MAX: usize = 48;
        match self.place.rfind('+') {
            Some(name_len) if name_len > NAME_LEN_MAX => &self.place[name_len..],
            _ => &self.place,
        }
    }
}

pub fn in_columns(listed: &[Listed], label: &str) -> Vec<Line> {
    let place_widths = listed.iter().map(|one| one.short_place().len());
    let place_width = place_widths.max().unwrap_or(0);
    let text_width = listed.iter().map(|one| one.text.len()).max().unwrap_or(0);
    let mut lines = Vec::new();
    for one in listed {
        let text = format!(
            "{:place_width$}  {:text_width$}  {}",
            one.short_place(),
            one.text,
            one.rule
        );
        let mut line = Line::new(text.trim_end());
        if one.is_focus {
            line = line.labelled(label);
        }
        lines.push(line);
    }
    lines
}

/// What a slot is called in a caller's state.
pub fn name(arch: Arch, slot: usize) -> &'static str {
    match slot {
        slot::LINK => "pc",
        slot::SP => "sp",
        _ => arch.name_of(slot),
    }
}

/// The pc and sp come first.
pub fn in_order(slots: u32) -> impl Iterator<Item = usize> {
    let all = [slot::LINK, slot::SP].into_iter().chain(slot::SAVED);
    all.filter(move |slot| slots >> slot & 1 == 1)
}

pub fn names(arch: Arch, slots: u32) -> String {
    Vec::from_iter(in_order(slots).map(|slot| name(arch, slot))).join(", ")
}

/// A return address by the function that made the call.
pub fn frame(map: &Map, arch: Arch, return_address: u64) -> String {
    let address = arch.code_address(return_address);
    let function = map.function(address.wrapping_sub(1));
    let place = match function.symbols.first() {
        Some(symbol) => format!("{symbol}+{:#x}", address - function.span.address),
        None if map.find(address).is_some() => map.location(address),
        None => return format!("{return_address:#x}"),
    };
    if arch == Arch::Aarch64 && address != return_address {
        format!("{place}, signed")
    } else {
        place
    }
}

/// The function out of which a walker did not find its way, where the caller at `depth` was due.
pub fn blamed(sample: &Sample, depth: usize) -> u64 {
    let callee = depth
        .checked_sub(1)
        .and_then(|inner| sample.truth.callers.get(inner));
    callee.map_or(sample.registers.pc, |callee| {
        sample.arch().code_address(callee.pc).wrapping_sub(1)
    })
}

pub fn backtrace(map: &Map, sample: &Sample, answer: &Backtrace, fault: &Fault) -> Description {
    let (arch, name) = (
        sample.arch(),
        map.function(blamed(sample, fault.depth)).name,
    );
    let summary = match fault.rule {
        rule if rule == &rules::MISSING_FRAME => format!("loses the caller of `{name}`"),
        rule if rule == &rules::BOGUS_FRAME => format!("invents a caller of `{name}`"),
        rule if rule == &rules::DUPLICATE_FRAME => format!("lists `{name}` twice"),
        rule if rule == &rules::WRONG_RETURN_ADDRESS => {
            format!("gives a wrong return address for `{name}`")
        }
        rule if rule == &rules::WRONG_STACK_POINTER => {
            format!("gives the caller of `{name}` a wrong sp")
        }
        _ => format!("gives the caller of `{name}` a wrong register"),
    };
    let pairs = oracle::align(sample, answer);
    let first = pairs
        .iter()
        .position(|pair| pair.fault.as_ref() == Some(fault))
        .unwrap_or(0)
        .saturating_sub(2);
    let cell =
        |address: Option<u64>| address.map_or("-".to_owned(), |address| frame(map, arch, address));
    let row = |Pair {
                   truth,
                   claimed,
                   fault,
               }: &Pair| {
        [
            String::new(),
            cell(*truth),
            cell(*claimed),
            fault.map_or("", |fault| fault.rule.name).to_owned(),
        ]
    };
    let elided = |is_cut: bool| is_cut.then(|| ["", "...", "...", ""].map(String::from));
    let registers = answer.restored.iter().filter_map(|(name, claimed)| {
        let truth = oracle::true_value(sample, arch.slot_named(name)?)
            .filter(|truth| *truth != claimed.0)?;
        Some([
            format!("caller's {name}"),
            format!("{truth:#x}"),
            format!("{:#x}", claimed.0),
            String::new(),
        ])
    });
    let here = map.location(sample.registers.pc);
    let rows = [["pc".to_owned(), here.clone(), here, String::new()]]
        .into_iter()
        .chain(elided(first > 0))
        .chain(pairs.iter().skip(first).take(FRAMES_SHOWN).map(row))
        .chain(elided(pairs.len() > first + FRAMES_SHOWN))
        .chain(registers);
    let pictures = vec![Picture::table(
        ["", "true stack", "claimed stack", ""],
        rows,
    )];
    Description {
        summary,
        pictures,
        notes: circumstances(map, sample),
    }
}

fn circumstances(map: &Map, sample: &Sample) -> Vec<String> {
    let (registers, arch) = (&sample.registers, sample.arch());
    let link = registers.lr().map_or(String::new(), |link| {
        format!(", lr {}", frame(map, arch, link))
    });
    let cpu = if registers.thumb {
        "Thumb".to_owned()
    } else {
        arch.to_string()
    };
    let kernel = if sample.compat {
        " under a 64-bit kernel"
    } else {
        ""
    };
    let state = format!(
        "{cpu}{kernel}: sp {:#x}, fp {:#x}{link}",
        registers.sp(),
        registers.fp()
    );
    let rule = map
        .row(registers.pc)
        .map(|row| format!("the table's rule: {}", row.text(arch)));
    let corruption = sample.truth.corruption.map(|kind| {
        let target = match kind {
            Corruption::Cycle => "back at the innermost frame record",
            Corruption::Unmapped => "at unmapped memory",
            Corruption::Misaligned => "two bytes past its frame record",
            _ => "at the last word of the stack",
        };
        format!("the stack is corrupt: a frame pointer points {target}")
    });
    [state].into_iter().chain(rule).chain(corruption).collect()
}
