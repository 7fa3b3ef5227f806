//! Where a jump through a table can go.

use rustc_hash::{FxHashMap, FxHashSet};

use super::image::Image;
use super::instruction::{Control, Effect, Operand};
use super::listing::Listing;
use super::sweep::Sweep;
use super::value::Value;
use crate::cpu::Span;
use crate::frames::Arch;

/// The most entries that are read of a table whose length is not known.
const ENTRIES_MAX: u64 = 1 << 16;

/// How far past its jump such a table is taken to lead, in code that no unwind table covers.
const BARE_FUNCTION_LEN_MAX: u64 = 1 << 12;

pub struct JumpTable {
    /// In order, each once.
    pub targets: Vec<u64>,
    /// Whether a comparison has said how many entries there are.
    pub is_bounded: bool,
    /// The entries, if they lie among the code.
    pub data: Option<Span>,
}

/// What a region looks like when it is read from its start.
#[derive(Default)]
struct Layout {
    instructions: FxHashSet<u64>,
    /// The instructions that nothing runs into.
    blocks: FxHashSet<u64>,
    /// The addresses that the code forms, among which are those of its other tables.
    constants: Vec<u64>,
}

impl Layout {
    fn new(image: &dyn Image, span: Span, thumb: u64) -> Self {
        let mut layout = Self::default();
        let mut sweep = Sweep::new(image, span.address | thumb, span.end());
        let mut starts_block = true;
        while let Some((pointer, instruction)) = sweep.next() {
            layout.instructions.insert(pointer);
            if starts_block {
                layout.blocks.insert(pointer);
            }
            starts_block = !instruction.runs_on() || starts_block && instruction.is_padding;
            if let (Control::Next, [Effect::Set(_, Operand::Constant(number))]) =
                (instruction.control, &sweep.effects[..])
            {
                layout.constants.push(*number as u64);
            }
        }
        layout.constants.sort_unstable();
        layout
    }
}

/// Reads the tables of one function.
#[derive(Default)]
pub struct TableReader {
    /// By the first address of the region.
    layouts: FxHashMap<u64, Layout>,
}

/// Where a table is, and how an entry becomes an address.
struct Entries<'a> {
    image: &'a dyn Image,
    value: Value,
    thumb: u64,
}

impl Entries<'_> {
    fn count(&self) -> u16 {
        match self.value {
            Value::Element(element) => element.count,
            Value::Indexed { count, .. } => count,
            _ => 0,
        }
    }

    /// The address of an entry. A computed jump has none.
    fn place(&self, index: u64) -> Option<u64> {
        match self.value {
            Value::Element(element) => {
                Some(u64::from(element.table) + index * u64::from(element.stride))
            }
            _ => None,
        }
    }

    fn target(&self, index: u64) -> Option<u64> {
        let target = match self.value {
            Value::Element(element) => {
                let entry = self.image.constant(self.place(index)?, element.width.len)?;
                (element.width.extend(entry as i64) << element.shift)
                    .wrapping_add(element.addend.into())
            }
            Value::Indexed { start, shift, .. } => start.wrapping_add((index as i64) << shift),
            _ => return None,
        };
        Some(self.image.arch().add(0, target) | self.thumb)
    }
}

impl TableReader {
    /// `value` is what the instruction at `line` jumps to, and `thumb` is added to each target.
    pub fn read(
        &mut self,
        image: &dyn Image,
        listing: &mut Listing,
        line: u32,
        value: Value,
        thumb: u64,
    ) -> JumpTable {
        let entries = Entries {
            image,
            value,
            thumb,
        };
        let arch = image.arch();
        let mode = listing[line].pointer - listing.address(line);
        let is_bounded = entries.count() > 0;
        let mut home = listing.region(line).span;
        // Without a table, a region may hold a whole program, and nothing says where the function starts.
        if !is_bounded && home.len > BARE_FUNCTION_LEN_MAX && !listing.region(line).is_covered() {
            let start = listing.address(line);
            home = Span::new(start, BARE_FUNCTION_LEN_MAX.min(home.end() - start));
        }
        let first = entries.place(0);
        let is_inline = first.is_some_and(|place| home.contains(place));
        let mut end = u64::MAX;
        let mut count = u64::from(entries.count());
        if !is_bounded && let Some(first) = first {
            let constants = &self.layout(image, home, mode).constants;
            let later = &constants[constants.partition_point(|other| *other <= first)..];
            end = later.first().copied().unwrap_or(end);
            count = ENTRIES_MAX;
        } else if let Value::Indexed {
            count: 0,
            shift: 2..,
            ..
        } = value
        {
            count = ENTRIES_MAX;
        }

        let mut targets = Vec::new();
        let mut read = 0;
        while read < count && entries.place(read).is_none_or(|place| place < end) {
            // The label of a case that cannot occur may be the end of the function.
            let is_hole = entries.target(read) == Some(home.end() | mode);
            let target = entries.target(read).filter(|target| {
                let address = arch.code_address(*target);
                target - address == mode && is_inside(image, listing, home, address)
            });
            read += 1;
            let Some(target) = target else {
                if is_bounded || is_hole {
                    continue;
                }
                read -= 1;
                break;
            };
            // A table among the code ends before the first case that follows it.
            if is_inline && Some(target) > first {
                end = end.min(arch.code_address(target));
            }
            if is_bounded || is_inline && arch == Arch::Arm {
                targets.push(target);
                continue;
            }
            let mut span = home;
            if !home.contains(target) {
                span = listing.region_at(arch.code_address(target)).span;
            }
            let layout = self.layout(image, span, mode);
            if !layout.instructions.contains(&target) {
                read -= 1;
                break;
            }
            // An entry past the end may point anywhere. A case that the one before runs into is reached anyway.
            if layout.blocks.contains(&target) {
                targets.push(target);
            }
        }
        targets.sort_unstable();
        targets.dedup();
        let data = first.zip(entries.place(read));
        let data = data.filter(|(first, _)| !image.code(*first).is_empty());
        JumpTable {
            targets,
            is_bounded,
            data: data.map(|(first, end)| Span::new(first, end - first)),
        }
    }

    /// A computed `goto` can lead to each label of its function whose address is in the code or among `pointers`.
    pub fn labels(
        &mut self,
        image: &dyn Image,
        listing: &Listing,
        line: u32,
        pointers: &[u64],
    ) -> JumpTable {
        let home = listing.region(line).span;
        let layout = self.layout(image, home, listing[line].pointer - listing.address(line));
        let mut targets = Vec::new();
        for sorted in [pointers, &layout.constants] {
            let position = |address| sorted.partition_point(|pointer| *pointer < address);
            targets.extend(&sorted[position(home.address)..position(home.end())]);
        }
        let is_entry = |target: &u64| image.arch().code_address(*target) == home.address;
        targets.retain(|target| layout.blocks.contains(target) && !is_entry(target));
        targets.sort_unstable();
        targets.dedup();
        JumpTable {
            targets,
            is_bounded: false,
            data: None,
        }
    }

    fn layout(&mut self, image: &dyn Image, span: Span, thumb: u64) -> &Layout {
        let layout = self.layouts.entry(span.address);
        layout.or_insert_with(|| Layout::new(image, span, thumb))
    }
}

/// Whether an address may be in the function that `home` is in: in that region, or in a part.
fn is_inside(image: &dyn Image, listing: &mut Listing, home: Span, address: u64) -> bool {
    if home.contains(address) {
        return true;
    }
    if image.code(address).is_empty() {
        return false;
    }
    let region = listing.region_at(address);
    if !region.is_covered() {
        return false;
    }
    let is_part = !region.starts_function(image);
    is_part || region.span.address != address && listing.has_entered(address)
}
