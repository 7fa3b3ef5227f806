//! A stopped thread's registers, and the few instructions that are carried out on them to save a stop.

use iced_x86::{Code, ConditionCode, Instruction, Mnemonic, OpKind, Register};
use understudy_model::frames::{Arch, Registers, slot};

use super::instruction::{self, Kind};
use crate::process::Memory;
use crate::process::debugger::{self, Tracee};

const CARRY: u64 = 1 << 0;
const PARITY: u64 = 1 << 2;
const ADJUST: u64 = 1 << 4;
const ZERO: u64 = 1 << 6;
const SIGN: u64 = 1 << 7;
const TRAP: u64 = 1 << 8;
const OVERFLOW: u64 = 1 << 11;
/// A branch to this address or beyond faults.
const USER_END: u64 = 1 << 47;

#[derive(Clone, Copy)]
pub struct Cpu(pub libc::user_regs_struct);

impl Cpu {
    /// There is none for a thread that has been killed.
    pub fn of(tracee: Tracee) -> Option<Self> {
        Some(Self(debugger::Registers::of(tracee).ok()?.into()))
    }

    pub fn give_to(&self, tracee: Tracee) {
        debugger::Registers::from(self.0).give_to(tracee);
    }

    /// In the order of the model's slots, with sp between the two groups.
    pub fn registers(&self) -> Registers {
        let all = &self.0;
        let saved = [all.rbp, all.rbx, all.r12, all.r13, all.r14, all.r15];
        let scratch = [
            all.rax, all.rdx, all.rcx, all.rsi, all.rdi, all.r8, all.r9, all.r10, all.r11,
        ];
        let mut registers = Registers::new(Arch::X86_64);
        registers.pc = all.rip;
        registers.slots[..saved.len()].copy_from_slice(&saved);
        registers.slots[slot::SP] = all.rsp;
        registers.slots[slot::SCRATCH..][..scratch.len()].copy_from_slice(&scratch);
        registers
    }

    fn place_of(&mut self, register: Register) -> Option<&mut u64> {
        let all = &mut self.0;
        Some(match register {
            Register::RAX => &mut all.rax,
            Register::RCX => &mut all.rcx,
            Register::RDX => &mut all.rdx,
            Register::RBX => &mut all.rbx,
            Register::RSP => &mut all.rsp,
            Register::RBP => &mut all.rbp,
            Register::RSI => &mut all.rsi,
            Register::RDI => &mut all.rdi,
            Register::R8 => &mut all.r8,
            Register::R9 => &mut all.r9,
            Register::R10 => &mut all.r10,
            Register::R11 => &mut all.r11,
            Register::R12 => &mut all.r12,
            Register::R13 => &mut all.r13,
            Register::R14 => &mut all.r14,
            Register::R15 => &mut all.r15,
            _ => return None,
        })
    }

    /// A whole register, or the base of a segment.
    fn value_of(mut self, register: Register) -> Option<u64> {
        match register {
            Register::FS => Some(self.0.fs_base),
            Register::GS => Some(self.0.gs_base),
            _ if register.is_segment_register() => Some(0),
            _ => self.place_of(register).copied(),
        }
    }

    fn has(&self, flag: u64) -> bool {
        self.0.eflags & flag != 0
    }

    /// Whether the program has asked for a trap after every instruction.
    pub fn is_stepping(&self) -> bool {
        self.has(TRAP)
    }

    fn holds(&self, condition: ConditionCode) -> bool {
        let is_less = self.has(SIGN) != self.has(OVERFLOW);
        match condition {
            ConditionCode::None => true,
            ConditionCode::o => self.has(OVERFLOW),
            ConditionCode::no => !self.has(OVERFLOW),
            ConditionCode::b => self.has(CARRY),
            ConditionCode::ae => !self.has(CARRY),
            ConditionCode::e => self.has(ZERO),
            ConditionCode::ne => !self.has(ZERO),
            ConditionCode::be => self.has(CARRY | ZERO),
            ConditionCode::a => !self.has(CARRY | ZERO),
            ConditionCode::s => self.has(SIGN),
            ConditionCode::ns => !self.has(SIGN),
            ConditionCode::p => self.has(PARITY),
            ConditionCode::np => !self.has(PARITY),
            ConditionCode::l => is_less,
            ConditionCode::ge => !is_less,
            ConditionCode::le => is_less || self.has(ZERO),
            ConditionCode::g => !is_less && !self.has(ZERO),
        }
    }

    /// Decides a conditional branch, and counts a `loop` down.
    fn is_taken(&mut self, instruction: &Instruction) -> Option<bool> {
        match instruction.code() {
            _ if instruction.is_jcc_short_or_near() => {}
            Code::Jrcxz_rel8_64 => return Some(self.0.rcx == 0),
            Code::Jecxz_rel8_64 => return Some(self.0.rcx as u32 == 0),
            Code::Loop_rel8_64_RCX | Code::Loope_rel8_64_RCX | Code::Loopne_rel8_64_RCX => {
                self.0.rcx = self.0.rcx.wrapping_sub(1);
                if self.0.rcx == 0 {
                    return Some(false);
                }
            }
            _ => return None,
        }
        Some(self.holds(instruction.condition_code()))
    }

    /// The address of the first operand, without its index if that is not wanted.
    pub fn operand_address(&self, instruction: &Instruction, with_index: bool) -> Option<u64> {
        if instruction.op0_kind() != OpKind::Memory {
            return None;
        }
        if instruction.is_ip_rel_memory_operand() {
            return Some(self.moved(instruction, instruction.ip_rel_memory_address()));
        }
        let address =
            instruction.virtual_address(0, 0, |register, _, _| self.value_of(register))?;
        let mut index = 0;
        if !with_index {
            index = self.value_of(instruction.memory_index()).unwrap_or(0);
        }
        Some(address.wrapping_sub(index.wrapping_mul(instruction.memory_index_scale().into())))
    }

    /// An address in the terms in which an instruction was decoded, as the thread at that instruction has it.
    fn moved(&self, instruction: &Instruction, address: u64) -> u64 {
        address
            .wrapping_sub(instruction.ip())
            .wrapping_add(self.0.rip)
    }

    /// Where a jump, a call or a return goes.
    pub fn destination(&self, instruction: &Instruction, memory: &impl Memory) -> Option<u64> {
        let address = if let Some(target) = instruction::target(instruction) {
            self.moved(instruction, target)
        } else if instruction::kind(instruction) == Kind::Return {
            memory.get(self.0.rsp).ok()?
        } else if instruction.op0_kind() == OpKind::Register {
            self.value_of(instruction.op0_register())?
        } else {
            memory.get(self.operand_address(instruction, true)?).ok()?
        };
        (address < USER_END).then_some(address)
    }

    fn push(&mut self, value: u64, memory: &impl Memory) -> Option<()> {
        self.0.rsp = self.0.rsp.wrapping_sub(8);
        // A store that crosses into a protected page would be half done.
        if !self.0.rsp.is_multiple_of(8) {
            return None;
        }
        memory.put(self.0.rsp, value).ok()
    }

    fn add_to_sp(&mut self, operand: u64, subtracts: bool) {
        let old = self.0.rsp;
        let (new, carries) = if subtracts {
            old.overflowing_sub(operand)
        } else {
            old.overflowing_add(operand)
        };
        let (_, overflows) = if subtracts {
            (old as i64).overflowing_sub(operand as i64)
        } else {
            (old as i64).overflowing_add(operand as i64)
        };
        self.0.rsp = new;
        for (flag, is_set) in [
            (CARRY, carries),
            (PARITY, (new as u8).count_ones().is_multiple_of(2)),
            (ADJUST, (old ^ operand ^ new) & 0x10 != 0),
            (ZERO, new == 0),
            (SIGN, (new as i64) < 0),
            (OVERFLOW, overflows),
        ] {
            self.0.eflags &= !flag;
            if is_set {
                self.0.eflags |= flag;
            }
        }
    }

    /// The state after a branch, or after a step of an ordinary prologue or epilogue. There is none for any other
    /// instruction, or for one that would fault: the real CPU must run that.
    pub fn after(mut self, instruction: &Instruction, memory: &impl Memory) -> Option<Self> {
        let next = self.0.rip + instruction.len() as u64;
        let mut pc = next;
        match instruction::kind(instruction) {
            _ if self.is_stepping() => return None,
            Kind::Conditional => {
                if self.is_taken(instruction)? {
                    pc = self.destination(instruction, memory)?;
                }
            }
            Kind::Jump | Kind::IndirectJump => pc = self.destination(instruction, memory)?,
            Kind::Call => {
                pc = self.destination(instruction, memory)?;
                self.push(next, memory)?;
            }
            Kind::Return => {
                pc = self.destination(instruction, memory)?;
                self.0.rsp += instruction.stack_pointer_increment() as u64;
            }
            Kind::Straight => self.run_straight(instruction, memory)?,
            Kind::Kernel | Kind::Stop => return None,
        }
        self.0.rip = pc;
        Some(self)
    }

    fn run_straight(&mut self, instruction: &Instruction, memory: &impl Memory) -> Option<()> {
        let first = instruction.op0_register();
        let has_registers = instruction.op0_kind() == OpKind::Register
            && instruction.op1_kind() == OpKind::Register;
        match instruction.code() {
            _ if matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Endbr64) => {}
            Code::Push_r64 => self.push(self.value_of(first)?, memory)?,
            Code::Pop_r64 => {
                let value = memory.get(self.0.rsp).ok()?;
                self.0.rsp += 8;
                *self.place_of(first)? = value;
            }
            Code::Mov_rm64_r64 | Code::Mov_r64_rm64 if has_registers => {
                *self.place_of(first)? = self.value_of(instruction.op1_register())?;
            }
            Code::Add_rm64_imm8 | Code::Add_rm64_imm32 if first == Register::RSP => {
                self.add_to_sp(instruction.immediate(1), false);
            }
            Code::Sub_rm64_imm8 | Code::Sub_rm64_imm32 if first == Register::RSP => {
                self.add_to_sp(instruction.immediate(1), true);
            }
            _ => return None,
        }
        Some(())
    }
}
