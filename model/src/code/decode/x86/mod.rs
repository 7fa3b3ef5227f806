//! x86-64. iced-x86 knows what each instruction writes, so only those that move or calculate addresses are spelt out.

mod apx;
mod lowering;

use iced_x86::{
    ConditionCode, DecoderOptions, FlowControl, Instruction as Decoded, InstructionInfoFactory,
    InstructionInfoOptions, Mnemonic, OpAccess, OpKind, Register as Named,
};

use super::Effects;
use crate::code::instruction::{
    Address, Condition, Control, Effect, Instruction, Operand, Operator, Register, SP, TEMPORARY,
    Target, Width,
};

/// The slots of `rax` to `r15`, in the order of their encodings.
const SLOTS: [Register; 16] = [21, 23, 22, 1, SP, 0, 24, 25, 26, 27, 28, 29, 2, 3, 4, 5];
const RAX: Register = SLOTS[0];
const RBP: Register = SLOTS[5];
const WORD: Width = Width::unsigned(8);

pub struct Decoder<'a> {
    information: InstructionInfoFactory,
    /// It is kept for the instruction that follows, because making one takes as long as decoding.
    reader: iced_x86::Decoder<'a>,
}

impl<'a> Decoder<'a> {
    pub fn new() -> Self {
        Self {
            information: InstructionInfoFactory::new(),
            reader: iced_x86::Decoder::new(64, &[], DecoderOptions::NONE),
        }
    }

    pub fn decode(&mut self, address: u64, code: &'a [u8], effects: &mut Effects) -> Instruction {
        if self.reader.ip() != address || !self.reader.can_decode() {
            self.reader = iced_x86::Decoder::with_ip(64, code, address, DecoderOptions::NONE);
        }
        let decoded = self.reader.decode();
        if decoded.is_invalid() {
            let instruction = self.decode_apx(address, code, effects);
            return instruction.unwrap_or(Instruction::new(1, Control::Invalid));
        }
        let mut instruction = self.lift(&decoded, effects);
        instruction.is_unusual |= code.starts_with(&[0, 0]);
        instruction
    }

    #[inline]
    fn lift(&mut self, decoded: &Decoded, effects: &mut Effects) -> Instruction {
        let mut instruction = Instruction::new(decoded.len() as u8, control(decoded, effects));
        instruction.is_padding = matches!(decoded.mnemonic(), Mnemonic::Nop | Mnemonic::Int3);
        instruction.is_unusual = is_unusual(decoded);
        if let Control::Jump(_) = instruction.control
            && decoded.mnemonic() != Mnemonic::Jmp
        {
            instruction.condition = Some(condition(decoded));
        }
        if instruction.control == Control::Next {
            if decoded.rflags_modified() != 0 {
                effects.push(Effect::ChangeFlags);
            }
            if follow(decoded, effects).is_none() {
                self.clobber_results(decoded, effects);
            }
        }
        instruction
    }

    fn clobber_results(&mut self, decoded: &Decoded, effects: &mut Effects) {
        let options = InstructionInfoOptions::NO_MEMORY_USAGE;
        let information = self.information.info_options(decoded, options);
        let registers = || {
            let operands = 0..decoded.op_count();
            operands.filter_map(|operand| register(decoded, operand))
        };
        // It may copy between an integer register and one that is not followed.
        let is_transfer = registers().any(|one| !one.is_gpr())
            || matches!(decoded.mnemonic(), Mnemonic::Cmpxchg | Mnemonic::Movnti);
        let mut result = Operand::Computed;
        if is_transfer {
            result = Operand::Untracked;
            for operand in 1..decoded.op_count() {
                if let Some(source) = register(decoded, operand).filter(|one| one.is_gpr64()) {
                    effects.push(Effect::Hide(slot(source)));
                }
            }
        }
        // A masked store may write any part of its operand, and is taken to miss the saved registers.
        let is_certain = matches!(
            information.op0_access(),
            OpAccess::Write | OpAccess::ReadWrite
        );
        if decoded.op0_kind() == OpKind::Memory && is_certain {
            effects.store(address(decoded), Operand::Computed, memory_len(decoded));
        }
        for used in information.used_registers() {
            if used.register().is_gpr() && writes(used.access()) {
                effects.set(slot(used.register()), result);
            }
        }
    }
}

fn writes(access: OpAccess) -> bool {
    matches!(
        access,
        OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite
    )
}

pub fn is_unusual(decoded: &Decoded) -> bool {
    let is_segment = |operand| register(decoded, operand).is_some_and(Named::is_segment_register);
    decoded.is_privileged() && decoded.mnemonic() != Mnemonic::Hlt
        || is_segment(0)
        || is_segment(1)
        || decoded.is_jmp_far_indirect()
        || decoded.is_call_far_indirect()
        || decoded.mnemonic() == Mnemonic::Ret && decoded.op_count() > 0
        || matches!(
            decoded.mnemonic(),
            Mnemonic::Retf | Mnemonic::Iretd | Mnemonic::Int | Mnemonic::Int1 | Mnemonic::Enter
        )
}

fn control(decoded: &Decoded, effects: &mut Effects) -> Control {
    let direct = Target::Address(decoded.near_branch_target());
    let indirect = |effects: &mut Effects| {
        let target = source(decoded, 0, effects);
        effects.set(TEMPORARY, target);
        Target::Register(TEMPORARY)
    };
    match (decoded.flow_control(), decoded.mnemonic()) {
        (FlowControl::Next, Mnemonic::Hlt) => Control::Trap,
        (FlowControl::Next, _) => Control::Next,
        (_, Mnemonic::Syscall) => Control::SystemCall,
        (_, Mnemonic::Xbegin) => Control::Jump(direct),
        (FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch, _) => {
            Control::Jump(direct)
        }
        (FlowControl::IndirectBranch, _) => Control::Jump(indirect(effects)),
        (FlowControl::Call, Mnemonic::Call) => Control::Call(direct),
        (FlowControl::IndirectCall, _) => Control::Call(indirect(effects)),
        (_, Mnemonic::Ret) => {
            effects.load(TEMPORARY, Address::at(SP, 0), WORD);
            effects.advance(SP, decoded.stack_pointer_increment().into());
            Control::Return(TEMPORARY)
        }
        (FlowControl::Return | FlowControl::Exception, _) | (_, Mnemonic::Int3) => Control::Trap,
        _ => Control::Next,
    }
}

fn condition(decoded: &Decoded) -> Condition {
    match decoded.condition_code() {
        _ if !decoded.is_jcc_short_or_near() => Condition::OTHER,
        ConditionCode::e => Condition::EQUAL,
        ConditionCode::ne => Condition::NOT_EQUAL,
        ConditionCode::a => Condition::ABOVE,
        ConditionCode::be => Condition::NOT_ABOVE,
        ConditionCode::b => Condition::BELOW,
        ConditionCode::ae => Condition::NOT_BELOW,
        _ => Condition::OTHER,
    }
}

/// Gives the effects of an instruction that is followed, and `None` for any other.
fn follow(decoded: &Decoded, effects: &mut Effects) -> Option<()> {
    let top = Address::at(SP, 0);
    let increment = || i64::from(decoded.stack_pointer_increment());
    match decoded.mnemonic() {
        Mnemonic::Nop | Mnemonic::Endbr64 | Mnemonic::Test => {}
        Mnemonic::Mov if decoded.op0_kind() == OpKind::Memory => {
            let value = source(decoded, 1, effects);
            effects.store(address(decoded), value, memory_len(decoded));
        }
        Mnemonic::Mov | Mnemonic::Movzx => copy(decoded, false, effects)?,
        Mnemonic::Movsx | Mnemonic::Movsxd => copy(decoded, true, effects)?,
        Mnemonic::Cdqe => effects.extend(RAX, Operand::Register(RAX), Width::signed(4)),
        Mnemonic::Lea => load_address(decoded, effects)?,
        Mnemonic::Push | Mnemonic::Pushfq => {
            let value = source(decoded, 0, effects);
            effects.store(top.plus(increment()), value, -increment() as u8);
            effects.advance(SP, increment());
        }
        Mnemonic::Pop | Mnemonic::Popfq => {
            effects.load(TEMPORARY, top, Width::unsigned(increment() as u8));
            effects.advance(SP, increment());
            assign(decoded, 0, Operand::Register(TEMPORARY), effects);
        }
        Mnemonic::Enter if decoded.immediate8_2nd() == 0 => {
            effects.store(top.plus(-8), Operand::Register(RBP), 8);
            effects.add(RBP, top.base, -8);
            effects.advance(SP, increment());
        }
        Mnemonic::Leave => {
            effects.add(SP, Operand::Register(RBP), 8);
            effects.load(RBP, top.plus(-8), WORD);
        }
        Mnemonic::Xchg => {
            let first = source(decoded, 0, effects);
            effects.set(TEMPORARY, first);
            let second = source(decoded, 1, effects);
            assign(decoded, 0, second, effects);
            assign(decoded, 1, Operand::Register(TEMPORARY), effects);
        }
        Mnemonic::Cmp => {
            let left = register(decoded, 0).filter(|one| !is_high_byte(*one))?;
            if decoded.op1_kind() != OpKind::Memory {
                let right = source(decoded, 1, effects);
                effects.push(Effect::Compare(slot(left), right));
            }
        }
        // Stack probes and fences change nothing, and may be aimed at a return address.
        Mnemonic::Or | Mnemonic::Add | Mnemonic::Xor | Mnemonic::Shl
            if decoded.op0_kind() == OpKind::Memory && decoded.try_immediate(1).ok() == Some(0) => {
        }
        Mnemonic::Xor if register(decoded, 0) == register(decoded, 1) => {
            effects.set(slot(destination(decoded)?), Operand::Constant(0));
        }
        Mnemonic::Add => calculate(decoded, Operator::Add, effects)?,
        Mnemonic::Sub => calculate(decoded, Operator::Subtract, effects)?,
        Mnemonic::And => calculate(decoded, Operator::And, effects)?,
        Mnemonic::Shl => calculate(decoded, Operator::ShiftLeft, effects)?,
        Mnemonic::Inc | Mnemonic::Dec => {
            let counter = destination(decoded).filter(|one| one.is_gpr64())?;
            let is_up = decoded.mnemonic() == Mnemonic::Inc;
            effects.advance(slot(counter), if is_up { 1 } else { -1 });
        }
        _ if is_conditional_move(decoded) => calculate(decoded, Operator::Either, effects)?,
        _ => return None,
    }
    Some(())
}

fn is_conditional_move(decoded: &Decoded) -> bool {
    decoded.op_count() == 2 && decoded.condition_code() != ConditionCode::None
}

fn copy(decoded: &Decoded, is_signed: bool, effects: &mut Effects) -> Option<()> {
    let to = destination(decoded)?;
    let mut len = to.size() as u8;
    if decoded.op1_kind() == OpKind::Memory {
        len = memory_len(decoded);
        effects.load(slot(to), address(decoded), Width { len, is_signed });
    } else if let Some(from) = register(decoded, 1).filter(|one| !one.is_gpr64()) {
        if !from.is_gpr() || is_high_byte(from) {
            return None;
        }
        len = from.size() as u8;
        effects.extend(
            slot(to),
            Operand::Register(slot(from)),
            Width { len, is_signed },
        );
    } else if decoded.op1_kind() == OpKind::Immediate32 {
        effects.set(slot(to), Operand::Constant(decoded.immediate32().into()));
    } else {
        let from = source(decoded, 1, effects);
        effects.set(slot(to), from);
    }
    if is_signed && len < 4 {
        truncate(to, effects);
    }
    Some(())
}

fn load_address(decoded: &Decoded, effects: &mut Effects) -> Option<()> {
    let to = destination(decoded)?;
    let Address {
        mut base,
        index,
        offset,
    } = address(decoded);
    if let Some((index, shift)) = index {
        let mut scaled = Operand::Register(index);
        if shift > 0 {
            effects.shift_left(TEMPORARY, scaled, shift.into());
            scaled = Operand::Register(TEMPORARY);
        }
        effects.calculate(TEMPORARY, Operator::Add, base, scaled);
        base = Operand::Register(TEMPORARY);
    }
    match base {
        Operand::Constant(_) => effects.set(slot(to), Operand::Constant(offset)),
        _ => effects.add(slot(to), base, offset),
    }
    truncate(to, effects);
    Some(())
}

fn calculate(decoded: &Decoded, operator: Operator, effects: &mut Effects) -> Option<()> {
    let to = destination(decoded)?;
    let right = match register(decoded, 1) {
        // Only the low half of the result is kept, and that depends on the low halves alone.
        Some(half) if half.is_gpr32() => Operand::Register(slot(half)),
        _ => source(decoded, 1, effects),
    };
    effects.calculate(slot(to), operator, Operand::Register(slot(to)), right);
    truncate(to, effects);
    Some(())
}

fn truncate(written: Named, effects: &mut Effects) {
    if written.is_gpr32() {
        let whole = slot(written);
        effects.extend(whole, Operand::Register(whole), Width::unsigned(4));
    }
}

/// An operand's value. One in memory is loaded into the temporary.
fn source(decoded: &Decoded, operand: u32, effects: &mut Effects) -> Operand {
    match decoded.op_kind(operand) {
        OpKind::Memory => {
            let width = Width::unsigned(memory_len(decoded).min(8));
            effects.load(TEMPORARY, address(decoded), width);
            Operand::Register(TEMPORARY)
        }
        OpKind::Register if decoded.op_register(operand).is_gpr64() => {
            Operand::Register(slot(decoded.op_register(operand)))
        }
        _ => match decoded.try_immediate(operand) {
            Ok(number) => Operand::Constant(number as i64),
            Err(_) => Operand::Computed,
        },
    }
}

fn assign(decoded: &Decoded, operand: u32, value: Operand, effects: &mut Effects) {
    match register(decoded, operand) {
        Some(to) if to.is_gpr64() => effects.set(slot(to), value),
        Some(to) if to.is_gpr() => effects.clobber(slot(to)),
        _ if decoded.op_kind(operand) == OpKind::Memory => {
            effects.store(address(decoded), value, memory_len(decoded));
        }
        _ => {}
    }
}

fn address(decoded: &Decoded) -> Address {
    let offset = decoded.memory_displacement64() as i64;
    let (base, index) = (decoded.memory_base(), decoded.memory_index());
    let is_followed = |one: Named| one == Named::None || one == Named::RIP || one.is_gpr64();
    let is_thread_local = matches!(decoded.segment_prefix(), Named::FS | Named::GS);
    if is_thread_local || !is_followed(base) || !is_followed(index) {
        return Address::new(Operand::Computed, 0);
    }
    let mut address = Address::new(Operand::Constant(0), offset);
    if base.is_gpr64() {
        address.base = Operand::Register(slot(base));
    }
    if index.is_gpr64() {
        address.index = Some((slot(index), decoded.memory_index_scale().ilog2() as u8));
    }
    address
}

fn memory_len(decoded: &Decoded) -> u8 {
    decoded.memory_size().size().clamp(1, 128) as u8
}

fn register(decoded: &Decoded, operand: u32) -> Option<Named> {
    let is_register = operand < decoded.op_count() && decoded.op_kind(operand) == OpKind::Register;
    is_register.then(|| decoded.op_register(operand))
}

/// The first operand, if it is a register of which nothing is left after a write.
fn destination(decoded: &Decoded) -> Option<Named> {
    register(decoded, 0).filter(|one| one.is_gpr64() || one.is_gpr32())
}

fn is_high_byte(register: Named) -> bool {
    matches!(register, Named::AH | Named::BH | Named::CH | Named::DH)
}

fn slot(register: Named) -> Register {
    SLOTS[register.full_register().number()]
}
