//! The instructions that one function's paths have met, each decoded once.

use std::num::NonZeroU32;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::image::{Description, Image, Region, TABLES_MAX};
use crate::code::Decoder;
use crate::code::instruction::{Condition, Control, Effect, Instruction};
use crate::cpu::Span;
use crate::frames::Arch;
use crate::frames::row::Step;

/// The position of the region in which the function starts.
pub const HOME: u32 = 0;

pub struct Line {
    /// Its address, with its Thumb bit.
    pub pointer: u64,
    pub instruction: Instruction,
    pub rules: Rules,
    /// Whether it is a call, or a jump that has turned out to be one.
    pub is_call: bool,
    /// Whether paths are joined here.
    pub is_target: bool,
    /// Whether a path that is not tentative has come here.
    pub is_reached: bool,
    /// The first of the nodes that start here.
    pub node: Option<u32>,
    effects: Range<u32>,
    next: Option<u32>,
}

/// Which row of each table holds at an instruction.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Rules {
    pub region: u32,
    positions: [u32; TABLES_MAX],
}

/// From a pointer to its line. Most are in the function's own region, and those need no hashing.
#[derive(Default)]
struct Index {
    start: u64,
    near: Vec<Option<NonZeroU32>>,
    far: FxHashMap<u64, u32>,
}

impl Index {
    /// A stretch of code without tables may hold thousands of functions, and each would clear it all. In a longer
    /// region than this, only the code from the entry on is near.
    const NEAR_LEN_MAX: u64 = 1 << 15;

    fn reset(&mut self, home: Span, entry: u64) {
        let mut near = home;
        if home.len > Self::NEAR_LEN_MAX {
            near = Span::new(entry, Self::NEAR_LEN_MAX);
        }
        self.start = near.address;
        self.near.clear();
        self.near.resize(near.len as usize, None);
        self.far = FxHashMap::default();
    }

    fn get(&self, pointer: u64) -> Option<u32> {
        match self.near.get(pointer.wrapping_sub(self.start) as usize) {
            Some(successor) => successor.map(|successor| successor.get() - 1),
            None => self.far.get(&pointer).copied(),
        }
    }

    fn insert(&mut self, pointer: u64, line: u32) {
        if let Some(successor) = self.near.get_mut(pointer.wrapping_sub(self.start) as usize) {
            *successor = NonZeroU32::new(line + 1);
        } else {
            self.far.insert(pointer, line);
        }
    }
}

pub struct Listing<'a> {
    image: &'a dyn Image,
    arch: Arch,
    decoder: Decoder<'a>,
    pub lines: Vec<Line>,
    effects: Vec<Effect>,
    regions: Vec<Region>,
    /// The positions of the regions, in the order of their addresses.
    region_order: Vec<u32>,
    by_pointer: Index,
    /// The rules that were looked up last, and how far on they hold.
    last_rules: (Span, Rules),
    /// The code from some address on, which saves asking the image.
    window: (u64, &'a [u8]),
}

impl<'a> Listing<'a> {
    pub fn new(image: &'a dyn Image) -> Self {
        Self {
            image,
            arch: image.arch(),
            decoder: Decoder::new(image.arch().cpu()),
            lines: Vec::new(),
            effects: Vec::new(),
            regions: Vec::new(),
            region_order: Vec::new(),
            by_pointer: Index::default(),
            last_rules: Default::default(),
            window: (0, &[]),
        }
    }

    /// Empties it for the function in a region, and keeps its memory.
    pub fn start(&mut self, home: Region, entry: u64) {
        self.lines.clear();
        self.effects.clear();
        self.by_pointer.reset(home.span, entry);
        self.regions.clear();
        self.regions.push(home);
        self.region_order.clear();
        self.region_order.push(HOME);
        self.last_rules = Default::default();
    }

    pub fn address(&self, line: u32) -> u64 {
        self.arch.code_address(self[line].pointer)
    }

    pub fn thumb_bit(&self, line: u32) -> u64 {
        self[line].pointer - self.address(line)
    }

    pub fn span(&self, line: u32) -> Span {
        Span::new(self.address(line), self[line].instruction.len.into())
    }

    pub fn effects(&self, line: u32) -> &[Effect] {
        let Range { start, end } = self[line].effects;
        &self.effects[start as usize..end as usize]
    }

    pub fn region(&self, line: u32) -> &Region {
        &self.regions[self[line].rules.region as usize]
    }

    /// Each table's row at an instruction.
    pub fn steps(&self, line: u32) -> impl Iterator<Item = (&Description, &Step)> {
        let positions = self[line].rules.positions;
        let descriptions = self.region(line).descriptions.iter().zip(positions);
        descriptions.filter_map(|(one, position)| Some((one, one.steps.get(position as usize)?)))
    }

    /// The region around an address, which must be one of code.
    pub fn region_at(&mut self, address: u64) -> &Region {
        let position = self.position_of_region(address);
        &self.regions[position as usize]
    }

    fn position_of_region(&mut self, address: u64) -> u32 {
        let span = |position: &u32| self.regions[*position as usize].span;
        let order = &self.region_order;
        let count = order.partition_point(|position| span(position).address <= address);
        if let Some(before) = order[..count].last()
            && span(before).contains(address)
        {
            return *before;
        }
        let position = self.regions.len() as u32;
        self.regions.push(self.image.region(address));
        self.region_order.insert(count, position);
        position
    }

    /// Whether a path has led into the region around an address.
    pub fn has_entered(&mut self, address: u64) -> bool {
        let start = self.region_at(address).span.address;
        self.by_pointer
            .get(start)
            .or(self.by_pointer.get(start | 1))
            .is_some()
    }

    /// The instruction at an address, if there is code.
    pub fn line(&mut self, pointer: u64) -> Option<u32> {
        if let Some(known) = self.by_pointer.get(pointer) {
            return Some(known);
        }
        let line = self.add(pointer, None)?;
        // Each instruction of an `it` block has its first condition or the inverse, as the mask says.
        let mut state = self[line].instruction.if_then;
        let mut last = line;
        while state & 0xf != 0 {
            let pointer = self.following(last);
            let Some(next) = self.add(pointer, Some(Condition(state >> 4))) else {
                break;
            };
            self[last].next = Some(next);
            last = next;
            state = state & 0xe0 | state << 1 & 0x1f;
        }
        Some(line)
    }

    pub fn following(&self, line: u32) -> u64 {
        self[line].pointer + u64::from(self[line].instruction.len)
    }

    pub fn next(&mut self, line: u32) -> Option<u32> {
        if self[line].next.is_none() {
            self[line].next = self.line(self.following(line));
        }
        self[line].next
    }

    fn code(&mut self, address: u64) -> &'a [u8] {
        let (start, bytes) = self.window;
        match bytes.get(address.wrapping_sub(start) as usize..) {
            Some(code) if !code.is_empty() => code,
            _ => {
                self.window = (address, self.image.code(address));
                self.window.1
            }
        }
    }

    fn add(&mut self, pointer: u64, condition: Option<Condition>) -> Option<u32> {
        let address = self.arch.code_address(pointer);
        let code = self.code(address);
        if code.is_empty() || pointer - address > 1 {
            return None;
        }
        let start = self.effects.len() as u32;
        let is_in_it_block = condition.is_some();
        let mut instruction = self
            .decoder
            .decode(pointer, code, is_in_it_block, &mut self.effects);
        if is_in_it_block && condition != Some(Condition::OTHER) {
            instruction.condition = condition;
        }
        let line = self.lines.len() as u32;
        let rules = self.rules(address);
        self.lines.push(Line {
            pointer,
            instruction,
            rules,
            is_call: matches!(instruction.control, Control::Call(_)),
            is_target: false,
            is_reached: false,
            node: None,
            effects: start..self.effects.len() as u32,
            next: None,
        });
        self.by_pointer.insert(pointer, line);
        Some(line)
    }

    fn rules(&mut self, address: u64) -> Rules {
        let (span, last) = self.last_rules;
        if span.contains(address) {
            return last;
        }
        let mut rules = Rules {
            region: self.position_of_region(address),
            positions: [u32::MAX; TABLES_MAX],
        };
        let region = &self.regions[rules.region as usize];
        let mut end = region.span.end();
        for (position, description) in rules.positions.iter_mut().zip(&region.descriptions) {
            let found = description.position(address);
            *position = found.map_or(u32::MAX, |found| found as u32);
            if let Some(next) = description.steps.get(found.map_or(0, |found| found + 1)) {
                end = end.min(next.start);
            }
        }
        self.last_rules = (Span::new(address, end.saturating_sub(address)), rules);
        rules
    }
}

impl std::ops::Index<u32> for Listing<'_> {
    type Output = Line;

    fn index(&self, line: u32) -> &Line {
        &self.lines[line as usize]
    }
}

impl std::ops::IndexMut<u32> for Listing<'_> {
    fn index_mut(&mut self, line: u32) -> &mut Line {
        &mut self.lines[line as usize]
    }
}
