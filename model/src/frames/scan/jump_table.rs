//! Where a jump through a table can go.

use rustc_hash::{FxHashMap, FxHashSet};

use super::image::Image;
use super::listing::Listing;
use super::sweep::sweep;
use super::value::{Element, Value};
use crate::code::instruction::{Control, Effect, Operand};
use crate::cpu::Span;
use crate::frames::Arch;

/// The most entries that are read of a table whose length is not known.
const ENTRIES_MAX: u64 = 1 << 16;

/// How many entries before its table the code may point, when its indices do not start at zero.
const BIAS_MAX: u64 = 4;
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
        let mut sweep = sweep(image, span.address | thumb, span.end());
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
    /// The Thumb bit of the jump, which its cases have too.
    mode: u64,
}

impl Entries<'_> {
    /// An entry's target and the span of its region, if that may be in the function: in `home`, or in a part.
    fn case(&self, index: u64, listing: &mut Listing, home: Span) -> Option<(u64, Span)> {
        let target = self.target(index)?;
        let address = self.image.arch().code_address(target);
        if target - address != self.mode {
            return None;
        }
        if home.contains(address) {
            return Some((target, home));
        }
        if self.image.code(address).is_empty() {
            return None;
        }
        let region = listing.region_at(address);
        let (span, is_covered) = (region.span, region.is_covered());
        let is_part = !region.starts_function(self.image)
            || span.address != address && listing.has_entered(address);
        (is_covered && is_part).then_some((target, span))
    }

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
                let mut offset = element.width.extend(entry as i64) << element.shift;
                if element.is_subtracted {
                    offset = offset.wrapping_neg();
                }
                offset.wrapping_add(element.addend.into())
            }
            Value::Indexed { start, shift, .. } => start.wrapping_add((index as i64) << shift),
            _ => return None,
        };
        Some(self.image.arch().add(0, target) | self.mode)
    }
}

/// A table of offsets from its own start may be read from a little before that, if its indices do not start at zero.
fn without_bias(value: Value) -> Value {
    let Value::Element(mut element @ Element { count: 0, .. }) = value else {
        return value;
    };
    let bias = u64::from(element.addend.wrapping_sub(element.table));
    let stride = u64::from(element.stride);
    if bias <= BIAS_MAX * stride && bias.is_multiple_of(stride) {
        element.table = element.addend;
    }
    Value::Element(element)
}

impl TableReader {
    /// `value` is what the instruction at `line` jumps to.
    pub fn read(
        &mut self,
        image: &dyn Image,
        listing: &mut Listing,
        line: u32,
        value: Value,
    ) -> JumpTable {
        let entries = Entries {
            image,
            value: without_bias(value),
            mode: listing.thumb_bit(line),
        };
        let is_bounded = entries.count() > 0;
        let (mut targets, count) = if is_bounded {
            (
                self.read_bounded(&entries, listing, line),
                entries.count().into(),
            )
        } else {
            self.read_unbounded(&entries, listing, line)
        };
        targets.sort_unstable();
        targets.dedup();
        let data = entries.place(0).zip(entries.place(count));
        let data = data.filter(|(first, _)| !image.code(*first).is_empty());
        JumpTable {
            targets,
            is_bounded,
            data: data.map(|(first, end)| Span::new(first, end - first)),
        }
    }

    fn read_bounded(&mut self, entries: &Entries, listing: &mut Listing, line: u32) -> Vec<u64> {
        let home = listing.region(line).span;
        // Only on x86 can a misjudged bound lead into the middle of an instruction.
        let needs_check = entries.image.arch() == Arch::X86_64 && listing.region(line).is_covered();
        let mut targets = Vec::new();
        for index in 0..entries.count().into() {
            let Some((target, region)) = entries.case(index, listing, home) else {
                continue;
            };
            if !needs_check
                || self
                    .layout(entries.image, region, entries.mode)
                    .instructions
                    .contains(&target)
            {
                targets.push(target);
            }
        }
        targets
    }

    /// Reads on until an entry makes no sense, or another table starts. Returns the targets and the number of entries.
    fn read_unbounded(
        &mut self,
        entries: &Entries,
        listing: &mut Listing,
        line: u32,
    ) -> (Vec<u64>, u64) {
        let (image, mode) = (entries.image, entries.mode);
        let mut home = listing.region(line).span;
        // Without an unwind table, a region may hold a whole program, and nothing says where the function starts.
        if home.len > BARE_FUNCTION_LEN_MAX && !listing.region(line).is_covered() {
            let start = listing.address(line);
            home = Span::new(start, BARE_FUNCTION_LEN_MAX.min(home.end() - start));
        }
        let mut end = u64::MAX;
        let first = entries.place(0);
        if let Some(first) = first {
            let mut constants = self.layout(image, home, mode).constants.iter().copied();
            end = constants.find(|other| *other > first).unwrap_or(end);
        } else if !matches!(entries.value, Value::Indexed { shift: 2.., .. }) {
            return (Vec::new(), 0);
        }
        let is_inline = first.is_some_and(|place| home.contains(place));

        let mut targets = Vec::new();
        for index in 0..ENTRIES_MAX {
            if entries.place(index) >= Some(end) {
                return (targets, index);
            }
            // The label of a case that cannot occur may be the end of the function. What follows a whole function is
            // a part only if it is that function's, as an interpreter's first handler is.
            let case = entries.case(index, listing, home);
            if entries.target(index) == Some(home.end() | mode)
                && (case.is_none() || !listing.region(line).starts_function(image))
            {
                continue;
            }
            let Some((target, region)) = case else {
                if targets.is_empty() && index < BIAS_MAX && !is_inline && first.is_some() {
                    continue;
                }
                return (targets, index);
            };
            // A table among the code ends before the first case that follows it, and puts a sweep out of step.
            if is_inline {
                if Some(target) > first {
                    end = end.min(target - mode);
                }
                targets.push(target);
                continue;
            }
            let layout = self.layout(image, region, mode);
            if !layout.instructions.contains(&target) {
                return (targets, index);
            }
            // An entry past the end may point anywhere. A case that the one before runs into is reached anyway.
            if layout.blocks.contains(&target) {
                targets.push(target);
            }
        }
        (targets, ENTRIES_MAX)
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
        let layout = self.layout(image, home, listing.thumb_bit(line));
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
