//! The forms of i386 and x86-64: each operation in each operand size, with a register and with memory.

use std::collections::HashSet;

use iced_x86::{CpuidFeature, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind};

/// What follows an opcode and its address: any offset or immediate leads out of the function, ahead or back.
const AHEAD: [u8; 12] = [0x7c, 0x30, 0, 0, 0x7c, 0x30, 0, 0, 0x11, 0x22, 0x33, 0x44];
const BACK: [u8; 12] = [
    0x84, 0xcf, 0xff, 0xff, 0x84, 0xcf, 0xff, 0xff, 0x11, 0x22, 0x33, 0x44,
];

/// The rest of a ModRM byte for an address that counts from `rip`, or on i386 from zero.
const ABSOLUTE: u8 = 0o005;

const LOCK: u8 = 0xf0;

/// No assembler writes this opcode.
const ALIAS_OF_80: u8 = 0x82;

/// Each way of addressing: a prefix, the rest of the ModRM byte, and what follows it. The registers are `rdi`,
/// `rsi`, `rbp` and `rsp`.
const ADDRESSES: [(&[u8], u8, &[u8]); 12] = [
    (&[], 0o007, &[]),
    (&[], 0o107, &[0x18]),
    (&[], 0o207, &[0x88, 0x01, 0, 0]),
    (&[], 0o105, &[0xf8]),
    (&[], 0o104, &[0x24, 0x18]),
    (&[], 0o204, &[0x24, 0x88, 0x01, 0, 0]),
    (&[], 0o004, &[0o267]),
    (&[], 0o104, &[0o075, 0x08]),
    (&[], 0o204, &[0o075, 0x88, 0x01, 0, 0]),
    (&[], 0o004, &[0o365, 0x88, 0x01, 0, 0]),
    (&[0x64], 0o004, &[0x25, 0x28, 0, 0, 0]),
    (&[LOCK], 0o107, &[0x18]),
];

/// `vmovdqu64 zmm1, [rdi]`, and the same from 0x307c.
const EVEX: [&[u8]; 2] = [
    &[0x62, 0xf1, 0xfe, 0x48, 0x6f, 0x0f],
    &[0x62, 0xf1, 0xfe, 0x48, 0x6f, 0x0d, 0x7c, 0x30, 0, 0],
];
/// `endbr64`, `endbr32`, `rep ret`, `bnd jmp`, `notrack jmp rdi`, `lock or [rsp], 0`, the longest `nop`, and both
/// halves of a call of `__tls_get_addr`, with the prefixes that pad them.
const PREFIXED: [&[u8]; 9] = [
    &[0xf3, 0x0f, 0x1e, 0xfa],
    &[0xf3, 0x0f, 0x1e, 0xfb],
    &[0xf3, 0xc3],
    &[0xf2, 0xe9, 0x7c, 0x30, 0, 0],
    &[0x3e, 0xff, 0xe7],
    &[0xf0, 0x83, 0x0c, 0x24, 0],
    &[0x66, 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
    &[0x66, 0x48, 0x8d, 0x3d, 0x7c, 0x30, 0, 0],
    &[0x66, 0x66, 0x48, 0xe8, 0x7c, 0x30, 0, 0],
];
/// `lea rdx` of an address at each end of its reach. From a trampoline, one of the two is out of it.
const FAR_ADDRESSES: [&[u8]; 2] = [
    &[0x48, 0x8d, 0x15, 0x00, 0xff, 0xff, 0x7f],
    &[0x48, 0x8d, 0x15, 0x00, 0x01, 0x00, 0x80],
];

pub fn forms(bits: u32) -> Vec<Vec<u8>> {
    let mut collector = Collector {
        bits,
        seen: HashSet::new(),
        forms: Vec::new(),
    };
    for lead in leads(bits) {
        for opcode in 0..=255 {
            collector.try_opcode(&lead, opcode);
        }
    }
    let is_whole = |code: &&[u8]| collector.decode(code).len() == code.len();
    let fixed = Vec::from_iter(
        PREFIXED
            .into_iter()
            .chain(EVEX)
            .chain(FAR_ADDRESSES)
            .filter(is_whole),
    );
    collector
        .forms
        .extend(fixed.into_iter().map(<[u8]>::to_vec));
    collector.forms
}

/// What comes before an opcode's last byte.
struct Lead {
    bytes: Vec<u8>,
    /// Whether it is of the first map, whose instructions are tried with every way of addressing.
    is_common: bool,
    /// Whether it chooses `r8` to `r15`.
    is_extended: bool,
}

fn leads(bits: u32) -> Vec<Lead> {
    let rex: &[&[u8]] = if bits == 64 {
        &[&[], &[0x48], &[0x41]]
    } else {
        &[&[]]
    };
    let mut leads = Vec::new();
    for map in [&[][..], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a]] {
        for prefix in [&[][..], &[0x66], &[0xf2], &[0xf3]] {
            for rex in rex {
                leads.push(Lead {
                    bytes: [prefix, rex, map].concat(),
                    is_common: map.is_empty(),
                    is_extended: *rex == [0x41] && map.is_empty(),
                });
            }
        }
    }
    // VEX, for each implied prefix and both lengths.
    for variant in 0..8 {
        for bytes in [
            vec![0xc5, 0xf8 | variant],
            vec![0xc4, 0xe2, 0x78 | variant],
            vec![0xc4, 0xe3, 0x78 | variant],
        ] {
            leads.push(Lead {
                bytes,
                is_common: false,
                is_extended: false,
            });
        }
    }
    leads
}

struct Collector {
    bits: u32,
    /// Each operation with its sizes, whether it has memory, and whether it has extended registers.
    seen: HashSet<(iced_x86::Code, bool, bool)>,
    forms: Vec<Vec<u8>>,
}

impl Collector {
    fn decode(&self, code: &[u8]) -> Instruction {
        Decoder::new(self.bits, code, DecoderOptions::NONE).decode()
    }

    fn try_opcode(&mut self, lead: &Lead, opcode: u8) {
        let is_prefix = matches!(
            opcode,
            0x0f | 0x26 | 0x2e | 0x36 | 0x3e | 0x62 | 0x64
                ..=0x67 | 0xc4 | 0xc5 | 0xf0 | 0xf2 | 0xf3
        ) || self.bits == 64 && opcode >> 4 == 4;
        if lead.is_common && (is_prefix || opcode == ALIAS_OF_80) {
            return;
        }
        // Both name a register that the ABI does: `rdx` and `rcx`, or `esi` and `edi`.
        let (register, other) = if self.bits == 64 { (2, 1) } else { (6, 7) };
        let head = [&lead.bytes[..], &[opcode]].concat();
        let has_modrm = self
            .decode(&[&head[..], &[ABSOLUTE], &AHEAD].concat())
            .len()
            != self.decode(&[&head[..], &[0o300], &AHEAD].concat()).len();
        if !has_modrm {
            self.try_form(lead, &head, false);
            return;
        }
        // The register field may be a part of the opcode, and on x87 the other field too.
        for field in (0..8).map(|step| ((register + step) % 8) << 3) {
            let is_alias_of_test = lead.is_common && opcode >> 1 == 0xf6 >> 1 && field == 1 << 3;
            if is_alias_of_test {
                continue;
            }
            let others = if lead.bytes.is_empty() && opcode >> 3 == 0xd8 >> 3 {
                0..8
            } else {
                other..other + 1
            };
            for other in
                others.filter(|other| !lead.is_common || !is_x87_alias(opcode, field | other))
            {
                self.try_form(lead, &[&head[..], &[0o300 | field | other]].concat(), false);
            }
            let is_new = self.try_form(lead, &[&head[..], &[field | ABSOLUTE]].concat(), true);
            if is_new && lead.is_common && !lead.is_extended {
                for (prefix, modrm, rest) in ADDRESSES {
                    self.add(&[prefix, &head, &[field | modrm], rest, &AHEAD].concat());
                }
            } else if is_new && !lead.is_extended {
                // Of the other maps, only the few instructions that can be locked are valid like this.
                self.add(&[&[LOCK], &head[..], &[field | ABSOLUTE], &AHEAD].concat());
            }
        }
    }

    /// Says whether it is the first of its form.
    fn try_form(&mut self, lead: &Lead, start: &[u8], has_memory: bool) -> bool {
        let code = [start, &AHEAD].concat();
        let instruction = self.decode(&code);
        let has_idle_prefix = lead.is_extended && !has_extended_register(&instruction);
        if has_idle_prefix
            || !is_usual(&instruction)
            || !self
                .seen
                .insert((instruction.code(), has_memory, lead.is_extended))
        {
            return false;
        }
        self.add(&code);
        let is_branch = instruction.near_branch_target() != 0;
        let is_address = instruction.is_ip_rel_memory_operand()
            && matches!(instruction.mnemonic(), Mnemonic::Lea | Mnemonic::Mov);
        if is_branch || is_address {
            self.add(&[start, &BACK].concat());
        }
        true
    }

    /// Takes the instruction that starts these bytes, and one that undoes what it has done to `rsp`.
    fn add(&mut self, code: &[u8]) {
        let instruction = self.decode(code);
        if instruction.is_invalid() {
            return;
        }
        let mut form = code[..instruction.len()].to_vec();
        // A comparison of floats has few valid predicates.
        if is_float_comparison(&instruction) {
            form[instruction.len() - 1] = 1;
        }
        let pushed = -instruction.stack_pointer_increment();
        if pushed != 0 && instruction.flow_control() == FlowControl::Next {
            if self.bits == 64 {
                form.push(0x48);
            }
            form.extend([0x8d, 0x64, 0x24, pushed as u8]);
        }
        self.forms.push(form);
    }
}

/// Whether an opcode with these two registers is a second, undocumented encoding of another.
fn is_x87_alias(opcode: u8, registers: u8) -> bool {
    matches!(
        (opcode, registers >> 3),
        (0xd9, 3) | (0xdc, 2 | 3) | (0xdd, 1) | (0xde, 2) | (0xdf, 0..=3)
    )
}

fn is_float_comparison(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    !instruction.is_string_instruction()
        && matches!(
            instruction.mnemonic(),
            Cmpps | Cmppd | Cmpss | Cmpsd | Vcmpps | Vcmppd | Vcmpss | Vcmpsd
        )
}

fn has_extended_register(instruction: &Instruction) -> bool {
    let mut registers = (0..instruction.op_count()).map(|operand| instruction.op_register(operand));
    registers.any(|register| register.is_gpr() && register.full_register().number() >= 8)
}

/// Whether a compiler or a library's assembly has any use for it.
fn is_usual(instruction: &Instruction) -> bool {
    use CpuidFeature as Feature;
    use Mnemonic::*;
    let is_of_usual_set = |feature: &Feature| {
        matches!(
            feature,
            Feature::INTEL8086
                | Feature::INTEL186
                | Feature::INTEL386
                | Feature::INTEL486
                | Feature::X64
                | Feature::CMOV
                | Feature::CX8
                | Feature::CMPXCHG16B
                | Feature::MULTIBYTENOP
                | Feature::PAUSE
                | Feature::SYSCALL
                | Feature::FPU
                | Feature::FPU387
                | Feature::SSE
                | Feature::SSE2
                | Feature::SSE3
                | Feature::SSSE3
                | Feature::SSE4_1
                | Feature::SSE4_2
                | Feature::POPCNT
                | Feature::LZCNT
                | Feature::BMI1
                | Feature::BMI2
                | Feature::AVX
        )
    };
    let is_obsolete = matches!(
        instruction.mnemonic(),
        Aaa | Aad
            | Aam
            | Aas
            | Daa
            | Das
            | Salc
            | Bound
            | Into
            | Int
            | Int1
            | Int3
            | Iret
            | Iretd
            | Iretq
            | Retf
            | Lds
            | Les
            | Lfs
            | Lgs
            | Lss
            | Enter
            | Leave
            | Pusha
            | Pushad
            | Popa
            | Popad
            | Popf
            | Popfd
            | Popfq
            | Std
            | Reservednop
            | Xlatb
            | Sal
            | Ud0
            | Ud1
    );
    // These store the address of the last x87 instruction.
    let saves_x87 = matches!(instruction.mnemonic(), Fnstenv | Fnsave | Fldenv | Frstor);
    let has_odd_operand =
        (0..instruction.op_count()).any(|operand| match instruction.op_kind(operand) {
            OpKind::Register => {
                let register = instruction.op_register(operand);
                register.is_segment_register() || register.is_mm()
            }
            OpKind::NearBranch16 | OpKind::FarBranch16 | OpKind::FarBranch32 => true,
            _ => false,
        });
    let is_far = instruction.is_jmp_far_indirect() || instruction.is_call_far_indirect();
    let is_narrow_transfer = instruction.stack_pointer_increment() % 4 != 0
        || instruction.code() == iced_x86::Code::Jmp_rm16
        || instruction.code() == iced_x86::Code::Retnw_imm16;
    !instruction.is_invalid()
        && !instruction.is_privileged()
        && instruction.cpuid_features().iter().all(is_of_usual_set)
        && !(is_obsolete || saves_x87 || has_odd_operand || is_far || is_narrow_transfer)
}
