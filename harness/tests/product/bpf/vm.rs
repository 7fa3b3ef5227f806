//! A plain interpreter of little-endian BPF, which shares nothing with the machine of `bitfield check`.

use std::collections::HashMap;

use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionKind};
use understudy_model::ByteOrder;
use understudy_model::bitfield::btf::Btf;
use understudy_model::bitfield::btf::ext::Ext;
use understudy_model::bitfield::program::instruction;
use understudy_model::bitfield::relocation::{
    Kernel, Patch, Relocation, essential_name, reference, resolve_all,
};

/// Each section has this much of the memory, by its index.
const SECTION_LEN: usize = 1 << 12;
const STACK_TOP: u64 = SECTION_LEN as u64;

pub fn section<'a>(elf: &'a [u8], name: &str) -> &'a [u8] {
    let elf = object::File::parse(elf).unwrap();
    elf.section_by_name(name).unwrap().data().unwrap()
}

/// An object in memory, relocated by the reference.
#[derive(Clone)]
pub struct Vm {
    memory: Vec<u8>,
    code: Vec<u8>,
    /// By the position of an instruction. A poisoned one has none.
    patches: HashMap<usize, Option<Patch>>,
    /// The offsets of functions in the code, and the addresses of variables.
    symbols: HashMap<String, usize>,
}

/// The object cannot be loaded, or has come to a poisoned instruction.
#[derive(Debug, PartialEq)]
pub struct Rejected;

impl Vm {
    /// All of the object's programs must be in one section.
    pub fn load(object: &[u8], target: &[u8]) -> Result<Self, Rejected> {
        let elf = object::File::parse(object).unwrap();
        let code = elf
            .sections()
            .find(|section| section.kind() == SectionKind::Text && section.size() > 0)
            .unwrap();
        let mut vm = Self {
            memory: vec![0; SECTION_LEN * (elf.sections().count() + 1)],
            code: code.data().unwrap().to_vec(),
            patches: HashMap::new(),
            symbols: HashMap::new(),
        };
        let address = |symbol: &object::Symbol| match symbol.section_index() {
            Some(index) if index != code.index() => {
                index.0 * SECTION_LEN + symbol.address() as usize
            }
            _ => symbol.address() as usize,
        };
        for symbol in elf.symbols() {
            vm.symbols
                .insert(symbol.name().unwrap().into(), address(&symbol));
        }
        for (offset, relocation) in code.relocations() {
            if let RelocationTarget::Symbol(index) = relocation.target() {
                let immediate = &mut vm.code[offset as usize + 4..][..4];
                let sum = u32::from_le_bytes(immediate.try_into().unwrap())
                    + address(&elf.symbol_by_index(index).unwrap()) as u32;
                immediate.copy_from_slice(&sum.to_le_bytes());
            }
        }
        vm.relocate(object, target)?;
        Ok(vm)
    }

    fn relocate(&mut self, object: &[u8], target: &[u8]) -> Result<(), Rejected> {
        let order = ByteOrder::Little;
        let local = Btf::parse(section(object, ".BTF"), None).unwrap();
        let target = Btf::parse(section(target, ".BTF"), None).unwrap();
        let records = Ext::new(section(object, ".BTF.ext"), order)
            .unwrap()
            .relocations()
            .unwrap();
        let relocations = Vec::from_iter(
            records
                .iter()
                .map(|(_, record)| Relocation::decode(&local, record).unwrap()),
        );
        let kernel = Kernel::new(
            &target,
            relocations
                .iter()
                .map(|one| essential_name(&one.root.name()).to_owned()),
        );
        let originals = instruction::decode(&self.code, order);
        for (index, resolution) in resolve_all(&relocations, &kernel).iter().enumerate() {
            let position = records[index].1.instruction_offset as usize / 8;
            match reference::patch(
                &relocations[index],
                resolution,
                originals[position].patch(),
                order,
            ) {
                Err(failure) if failure.is_fatal() => return Err(Rejected),
                patch => self.patches.insert(position, patch.ok()),
            };
        }
        Ok(())
    }

    pub fn variable(&mut self, name: &str) -> &mut [u8] {
        &mut self.memory[self.symbols[name]..]
    }

    fn read(&self, address: u64, size: usize) -> u64 {
        let mut bytes = [0; 8];
        bytes[..size].copy_from_slice(&self.memory[address as usize..][..size]);
        u64::from_le_bytes(bytes)
    }

    pub fn run(&mut self, program: &str) -> Result<(), Rejected> {
        self.run_from(self.symbols[program] / 8)
    }

    pub fn run_from(&mut self, mut next: usize) -> Result<(), Rejected> {
        let mut registers = [0; 11];
        registers[10] = STACK_TOP;
        loop {
            let position = next;
            next += 1;
            let raw = &self.code[8 * position..];
            let [dst, src] = [raw[1] & 15, raw[1] >> 4].map(usize::from);
            let word =
                |at: usize| i64::from(i32::from_le_bytes(raw[at..at + 4].try_into().unwrap()));
            let mut original = Patch::new(raw[0], i16::from_le_bytes([raw[2], raw[3]]), word(4));
            if original.opcode == 0x18 {
                original.constant = word(12) << 32 | word(4) & 0xffff_ffff;
                next += 1;
            }
            let Patch {
                opcode,
                offset,
                constant,
                ..
            } = self
                .patches
                .get(&position)
                .copied()
                .unwrap_or(Some(original))
                .ok_or(Rejected)?;
            let operand = if opcode & 8 == 0 {
                constant as u64
            } else {
                registers[src]
            };
            let size = [4, 2, 1, 8][usize::from(opcode >> 3 & 3)];
            let at = |register: u64| register.wrapping_add(offset as u64);
            match opcode & 7 {
                0 => registers[dst] = constant as u64,
                1 => registers[dst] = self.read(at(registers[src]), size),
                class @ (2 | 3) => {
                    let value = if class == 2 {
                        constant as u64
                    } else {
                        registers[src]
                    };
                    self.memory[at(registers[dst]) as usize..][..size]
                        .copy_from_slice(&value.to_le_bytes()[..size]);
                }
                4 => registers[dst] = arithmetic(opcode >> 4, registers[dst], operand, 32),
                7 => registers[dst] = arithmetic(opcode >> 4, registers[dst], operand, 64),
                _ if opcode == 0x95 => return Ok(()),
                _ if opcode == 0x85 => {
                    // The only helpers are the probes' reads.
                    assert!([4, 113].contains(&constant));
                    let source = registers[3] as usize;
                    self.memory.copy_within(
                        source..source + registers[2] as u32 as usize,
                        registers[1] as usize,
                    );
                    registers[0] = 0;
                }
                class => {
                    if is_taken(
                        opcode >> 4,
                        registers[dst],
                        operand,
                        if class == 6 { 32 } else { 64 },
                    ) {
                        next = next.wrapping_add_signed(offset.into());
                    }
                }
            }
        }
    }
}

fn signed(value: u64, width: u32) -> i64 {
    (value << (64 - width)) as i64 >> (64 - width)
}

fn unsigned(value: u64, width: u32) -> u64 {
    value << (64 - width) >> (64 - width)
}

fn arithmetic(operation: u8, left: u64, right: u64, width: u32) -> u64 {
    let count = right as u32 % width;
    let result = match operation {
        0x0 => left.wrapping_add(right),
        0x1 => left.wrapping_sub(right),
        0x2 => left.wrapping_mul(right),
        0x4 => left | right,
        0x5 => left & right,
        0x6 => left << count,
        0x7 => unsigned(left, width) >> count,
        0x8 => left.wrapping_neg(),
        0xa => left ^ right,
        0xb => right,
        0xc => (signed(left, width) >> count) as u64,
        _ => panic!("operation {operation:#x}"),
    };
    unsigned(result, width)
}

fn is_taken(test: u8, left: u64, right: u64, width: u32) -> bool {
    let order = unsigned(left, width).cmp(&unsigned(right, width));
    let signed_order = signed(left, width).cmp(&signed(right, width));
    match test {
        0x0 => true,
        0x1 => order.is_eq(),
        0x2 => order.is_gt(),
        0x3 => order.is_ge(),
        0x5 => order.is_ne(),
        0x6 => signed_order.is_gt(),
        0x7 => signed_order.is_ge(),
        0xa => order.is_lt(),
        0xb => order.is_le(),
        0xc => signed_order.is_lt(),
        0xd => signed_order.is_le(),
        _ => panic!("jump {test:#x}"),
    }
}
