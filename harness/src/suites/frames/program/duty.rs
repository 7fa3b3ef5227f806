//! Decides, once for each instruction, which of the tables answer for it.

use std::collections::HashSet;
use std::rc::Rc;

use understudy_model::frames::Arch;
use understudy_model::frames::exidx::Entry;
use understudy_model::frames::flow::Flow;
use understudy_model::frames::row::Row;
use understudy_model::frames::shadow::SAVED_SLOTS;
use understudy_sim::frames::Site;

use super::choice::Request;
pub use crate::frames::binary::exidx::NAME as EXIDX;
use crate::frames::binary::{Binary, Glue};
use crate::frames::skips;

/// The most bytes from a dynamic loader's entry point to its jump into the program.
const LOADER_ENTRY_LEN_MAX: u64 = 256;
const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
const NOP: [u8; 4] = 0xd503_201f_u32.to_le_bytes();
const MOV_LR_PC: [u8; 4] = 0xe1a0_e00f_u32.to_le_bytes();
const BTI_C: [u8; 4] = 0xd503_245f_u32.to_le_bytes();

/// What is done at a site.
pub enum Duty {
    Judge(Rules),
    Skip(&'static str),
    /// With the name of the section, and what is wrong with its entry.
    Corrupt(&'static str, String),
    Complain,
}

/// At a call both a row and an entry may apply.
pub struct Rules {
    /// With the name of its section.
    pub row: Option<(Rc<Row>, &'static str)>,
    pub entry: Option<Box<AtCall>>,
    /// A bit for each slot that the code has promised nobody.
    pub unkept: u32,
}

pub struct AtCall {
    pub entry: Entry,
    pub return_address: u64,
}

impl Duty {
    /// Whether it needs the registers that a callee may destroy.
    pub fn reads_scratch(&self) -> bool {
        let Self::Judge(Rules { row, entry, .. }) = self else {
            return false;
        };
        entry.is_some() || row.as_ref().is_some_and(|(row, _)| row.reads_scratch())
    }
}

/// Without symbols, start-up code is what start-up code leads to.
#[derive(Default)]
pub struct StartUp {
    /// Its sites, bar their returns.
    sites: HashSet<usize>,
    /// The addresses to which its calls return.
    return_addresses: HashSet<u64>,
}

/// An instruction in its file.
pub struct Instruction<'a> {
    pub site: &'a Site,
    pub number: usize,
    /// The site that has led to it.
    pub previous: Option<usize>,
    pub binary: &'a Binary,
    /// Its address in the file's terms.
    pub at: u64,
    pub request: Request,
}

impl Instruction<'_> {
    pub fn duty(&self, start_up: &mut StartUp) -> Duty {
        let Self {
            site, binary, at, ..
        } = *self;
        if let Some((table, damage)) = binary.dwarf.damage(at) {
            return Duty::Corrupt(table, damage.to_string());
        }
        let row = binary.dwarf.row(at);
        if self.request != Request::ByName && self.is_pad_of_entry() {
            return Duty::Skip(
                "the start-up files describe the entry point from after its landing pad",
            );
        }
        if row.as_ref().is_some_and(|(row, _)| row.is_out_of_sight()) {
            return Duty::Skip("the table keeps the return address in a vector register");
        }
        let glue = self.glue(row.is_some(), start_up);
        if glue.is_none()
            && let Some(damage) = binary.exidx.damage(at)
        {
            return Duty::Corrupt(EXIDX, damage.to_string());
        }
        let exidx = binary.exidx.at(at);
        let mut entry = None;
        if let Some(Some(found)) = exidx
            && glue.is_none()
            && self.is_call()
        {
            entry = Some(Box::new(AtCall {
                entry: found.clone(),
                return_address: site.span.end() | u64::from(site.thumb),
            }));
        }
        if row.is_some() || entry.is_some() {
            let unkept = if binary.is_go(at) { SAVED_SLOTS } else { 0 };
            return Duty::Judge(Rules { row, entry, unkept });
        }
        let is_arm_library = binary.headers.arch() == Arch::Arm && !binary.is_program;
        match (exidx, glue) {
            (_, Some(Glue::Stub)) => Duty::Skip(skips::STUB),
            (_, Some(Glue::StartUp)) => Duty::Skip(skips::START_UP),
            (Some(Some(_)), _) => Duty::Skip(skips::ONLY_AT_CALLS),
            _ if self.request > Request::Implied => Duty::Complain,
            (Some(None), _) => Duty::Skip(skips::CANNOT_UNWIND),
            (None, _) if is_arm_library => {
                Duty::Skip("the library has no .ARM.exidx, as is usual for C")
            }
            _ if self.is_loaders_entry() => Duty::Skip(skips::START_UP),
            _ => Duty::Complain,
        }
    }

    /// Before `blx`, ARM code called with `mov lr, pc` and a jump.
    fn is_call(&self) -> bool {
        let is_arm = self.binary.headers.arch() == Arch::Arm && !self.site.thumb;
        let before = self.binary.code(self.at.wrapping_sub(4));
        self.site.flow == Flow::Call || is_arm && before.starts_with(&MOV_LR_PC)
    }

    fn glue(&self, has_row: bool, start_up: &mut StartUp) -> Option<Glue> {
        let Self {
            site, binary, at, ..
        } = *self;
        if self.request == Request::ByName {
            return None;
        }
        let is_bare =
            !has_row && binary.exidx.at(at).flatten().is_none() && binary.symbols.at(at).is_none();
        let is_led_to = self
            .previous
            .is_some_and(|previous| start_up.sites.contains(&previous))
            || start_up.return_addresses.contains(&site.span.address);
        let mut glue = binary.glue(at);
        if glue.is_none() && is_bare && is_led_to {
            glue = Some(Glue::StartUp);
        }
        if glue == Some(Glue::StartUp) && site.flow != Flow::Return {
            start_up.sites.insert(self.number);
            if site.flow == Flow::Call {
                start_up.return_addresses.insert(site.span.end());
            }
        }
        glue
    }

    /// glibc's `_start` has its `endbr64`, `bti` or `nop` before the directive that says that it has no caller.
    fn is_pad_of_entry(&self) -> bool {
        let (binary, at) = (self.binary, self.at);
        let is_outermost =
            |at| matches!(binary.dwarf.row(at), Some((row, _)) if row.is_outermost());
        let is_pad = match (binary.headers.arch(), binary.code(at)) {
            (Arch::X86_64, code) => code.starts_with(&ENDBR64),
            (Arch::Aarch64, code) => code.starts_with(&NOP) || code.starts_with(&BTI_C),
            _ => false,
        };
        at == binary.headers.entry && is_pad && !is_outermost(at) && is_outermost(at + 4)
    }

    fn is_loaders_entry(&self) -> bool {
        let headers = &self.binary.headers;
        let entry = headers.arch().code_address(headers.entry);
        let is_loader = !self.binary.is_program
            && headers.is_movable
            && headers.find(object::elf::PT_INTERP).is_none();
        is_loader
            && entry != 0
            && self.at.wrapping_sub(entry) < LOADER_ENTRY_LEN_MAX
            && self.binary.dwarf.around(entry).contains(self.at)
    }
}
