//! What abstract execution is told about a file.

use super::sweep::{guess_pointer, sweep};
use crate::cpu::Span;
use crate::frames::row::{Cfa, Place, Row, Step};
use crate::frames::{Arch, slot};

/// The most tables that describe one address: `.eh_frame`, `.debug_frame`, and `.sframe` or `.ARM.exidx`.
pub(super) const TABLES_MAX: usize = 3;

/// An executable, a library or an object at its link-time addresses.
pub trait Image {
    /// Its CPU.
    fn arch(&self) -> Arch;
    /// The bytes from an address to the end of its section, if that holds code.
    fn code(&self, address: u64) -> &[u8];
    /// The number that is at an address when the program starts.
    fn constant(&self, address: u64, len: u8) -> Option<u64>;
    /// The symbol that the loader puts into the word at an address, or that the address itself stands for.
    fn import(&self, address: u64) -> Option<&str>;
    /// The span of the region around an address of code, and whether a table covers it. That is quicker than the rest.
    fn extent(&self, address: u64) -> (Span, bool);
    /// The region around an address of code.
    fn region(&self, address: u64) -> Region;
}

/// A stretch of code in which neither the symbol nor any table's entry changes.
#[derive(Default)]
pub struct Region {
    /// Its addresses.
    pub span: Span,
    /// What each table says about it.
    pub descriptions: Vec<Description>,
    /// Where exceptions land, in the order of the calls that throw them.
    pub landing_pads: Vec<(Span, u64)>,
    /// What starts at its first address.
    pub start: Start,
    /// Why it is not judged, if it is not.
    pub exemption: Option<Exemption>,
    /// Whether its calling convention has no callee-saved register, like Go's.
    pub keeps_no_registers: bool,
}

/// What the symbols and the tables' entries say of a region's first address.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Start {
    /// Nothing: it follows the end of something else.
    #[default]
    Gap,
    /// A function, or a table's entry.
    Function,
    /// A part that a compiler has moved out of its function.
    Part,
}

/// A kind of code that is followed, and whose rules are not compared with anything.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exemption {
    /// Its entry cannot be read.
    Damaged,
    /// Its entry describes the kernel's frame for a signal.
    SignalFrame,
}

/// One table's entry.
pub struct Description {
    /// The name of its section.
    pub table: &'static str,
    /// Its rows.
    pub steps: Vec<Step>,
    /// A bit for each callee-saved register that its format can describe.
    pub registers: u32,
    /// Whether it promises nothing between calls.
    pub holds_only_at_calls: bool,
}

impl Description {
    /// The position of the row at an address.
    pub fn position(&self, address: u64) -> Option<usize> {
        let count = self.steps.partition_point(|step| step.start <= address);
        count.checked_sub(1)
    }
}

impl Region {
    /// Whether some table promises something about every instruction in it.
    pub(super) fn is_covered(&self) -> bool {
        self.exemption.is_some() || self.precise().is_some()
    }

    fn precise(&self) -> Option<&Description> {
        let mut descriptions = self.descriptions.iter();
        descriptions.find(|description| !description.holds_only_at_calls)
    }

    /// Whether it starts as a function does, with nothing saved yet.
    pub(super) fn starts_function(&self, image: &dyn Image) -> bool {
        let arch = image.arch();
        let first = self.precise().and_then(|description| {
            // A landing pad may not be at the very start of its entry, so gcc puts a `nop` before it, and the rules after that.
            let mut address = self.span.address;
            let mut sweep = sweep(image, guess_pointer(image, address), self.span.end());
            if let Some((_, nop)) = sweep.next().filter(|(_, first)| first.is_padding) {
                address += u64::from(nop.len);
            }
            let position = description.position(address)?;
            Some(&description.steps[position].row)
        });
        self.start == Start::Function
            && self.exemption != Some(Exemption::SignalFrame)
            && first.is_none_or(|row| is_initial(arch, row))
    }
}

fn is_initial(arch: Arch, row: &Row) -> bool {
    let pushed = arch.call_len() as i64;
    let is_default = |place: &(usize, Place)| match place {
        (slot::LINK, Place::Saved(offset)) => *offset == -pushed && pushed > 0,
        (slot::SP, Place::Value(0)) => true,
        (slot, Place::Register(holder)) => slot == holder,
        _ => false,
    };
    matches!(row.cfa, Cfa::Offset(slot::SP, offset) if offset == pushed)
        && !row.is_signed
        && row.places.iter().all(is_default)
}
