//! What following a program needs to know about an x86-64 instruction.

use iced_x86::{
    Code, Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic,
    OpAccess, OpKind, Register,
};
use understudy_model::frames::row::{Cfa, Place, Row};
use understudy_model::frames::slot;

/// How an instruction goes on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// To the next one, and soon.
    Straight,
    /// To its target or to the next one.
    Conditional,
    Jump,
    IndirectJump,
    Call,
    Return,
    /// To the next one, some time or never: a system call or a trap.
    Kernel,
    /// Nowhere that can be told.
    Stop,
}

pub fn decode(address: u64, bytes: &[u8]) -> Option<Instruction> {
    let instruction = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode();
    (!instruction.is_invalid()).then_some(instruction)
}

pub fn kind(instruction: &Instruction) -> Kind {
    match instruction.flow_control() {
        _ if instruction.mnemonic() == Mnemonic::Hlt => Kind::Stop,
        _ if instruction.mnemonic() == Mnemonic::Syscall => Kind::Kernel,
        FlowControl::Next => Kind::Straight,
        FlowControl::ConditionalBranch => Kind::Conditional,
        FlowControl::UnconditionalBranch => Kind::Jump,
        FlowControl::IndirectBranch if instruction.is_jmp_near_indirect() => Kind::IndirectJump,
        _ if instruction.is_call_near() || instruction.is_call_near_indirect() => Kind::Call,
        _ if matches!(instruction.code(), Code::Retnq | Code::Retnq_imm16) => Kind::Return,
        FlowControl::Interrupt | FlowControl::XbeginXabortXend => Kind::Kernel,
        _ => Kind::Stop,
    }
}

/// Where a branch or a call goes, if it says.
pub fn target(instruction: &Instruction) -> Option<u64> {
    (instruction.op0_kind() == OpKind::NearBranch64).then(|| instruction.near_branch64())
}

/// The address that an instruction uses or computes as data. `bias` is that of a file at a fixed address.
pub fn reference(instruction: &Instruction, bias: Option<u64>) -> Option<u64> {
    if instruction.is_ip_rel_memory_operand() {
        return Some(instruction.ip_rel_memory_address());
    }
    let absolute =
        (0..instruction.op_count()).find_map(|operand| match instruction.op_kind(operand) {
            OpKind::Memory => Some(instruction.memory_displacement64()),
            OpKind::Immediate32 | OpKind::Immediate32to64 | OpKind::Immediate64
                if instruction.mnemonic() == Mnemonic::Mov =>
            {
                Some(instruction.immediate(operand))
            }
            _ => None,
        });
    bias?.checked_add(absolute?)
}

/// Whether no program would have it among its code.
pub fn is_unlikely(instruction: &Instruction, bytes: &[u8]) -> bool {
    let is_privileged = instruction.is_privileged() && instruction.mnemonic() != Mnemonic::Hlt;
    is_privileged || bytes.starts_with(&[0, 0])
}

/// Whether these bytes make `rt_sigreturn`. An unwinder that finds no table compares them.
pub fn is_sigreturn(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05")
        || bytes.starts_with(b"\xb8\x0f\0\0\0\x0f\x05")
}

fn slot_of(register: Register) -> Option<usize> {
    use Register::*;
    const SAVED: [Register; 6] = [RBP, RBX, R12, R13, R14, R15];
    const SCRATCH: [Register; 9] = [RAX, RDX, RCX, RSI, RDI, R8, R9, R10, R11];
    let position = |all: &[Register]| all.iter().position(|one| *one == register.full_register());
    if register.full_register() == RSP {
        return Some(slot::SP);
    }
    position(&SAVED).or_else(|| position(&SCRATCH).map(|index| slot::SCRATCH + index))
}

fn is_write(access: OpAccess) -> bool {
    !matches!(
        access,
        OpAccess::None | OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess
    )
}

/// Whether an instruction writes to the memory that it names.
pub fn writes_operand(instruction: &Instruction, factory: &mut InstructionInfoFactory) -> bool {
    let used = factory.info(instruction).used_memory();
    used.iter().any(|memory| is_write(memory.access()))
}

/// Whether a row gives the same answer after an instruction as before it.
///
/// A store through any register but the CFA's is taken to miss the frame's slots. If it does hit one, the next
/// instruction at which the thread stands still shows that.
pub fn is_quiet(
    instruction: &Instruction,
    row: Option<&Row>,
    factory: &mut InstructionInfoFactory,
) -> bool {
    let info = factory.info(instruction);
    let mut written = info
        .used_registers()
        .iter()
        .filter(|used| is_write(used.access()))
        .filter_map(|used| slot_of(used.register()));
    let Some(row) = row else {
        return written.all(|slot| slot != slot::SP);
    };
    let Cfa::Offset(base, offset) = row.cfa else {
        return false;
    };
    let mut is_read = [false; slot::COUNT];
    is_read[slot::SAVED].fill(true);
    for (slot, _) in &row.places {
        is_read[*slot] = false;
    }
    is_read[base] = true;
    is_read[slot::SP] = true;
    let mut saved_at = Vec::new();
    for (_, place) in &row.places {
        match place {
            Place::Undefined | Place::Unfollowed | Place::Value(_) => {}
            Place::Saved(distance) => saved_at.push(offset.wrapping_add(*distance)),
            Place::Register(other) => is_read[*other] = true,
            Place::SavedAt(_) | Place::Computed(_) => return false,
        }
    }
    let hits_slot = info.used_memory().iter().any(|memory| {
        let (start, len) = (
            memory.displacement() as i64,
            memory.memory_size().size() as i64,
        );
        let overlaps = |at: &i64| {
            len == 0 || (start.saturating_sub(7)..start.saturating_add(len)).contains(at)
        };
        is_write(memory.access())
            && slot_of(memory.base()) == Some(base)
            && (memory.index() != Register::None || saved_at.iter().any(overlaps))
    });
    !hits_slot && written.all(|slot| !is_read[slot])
}
