//! 32-bit x86: only where control goes.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction as Decoded, Mnemonic, Register};

use super::x86::is_unusual;
use crate::code::instruction::{Condition, Control, Instruction, TEMPORARY, Target};

/// glibc enters the kernel through a pointer in the thread's block.
const CALL_THROUGH_GS: [u8; 3] = [0x65, 0xff, 0x15];
const INT_80: [u8; 2] = [0xcd, 0x80];

pub fn decode(address: u64, code: &[u8]) -> Instruction {
    let decoded = Decoder::with_ip(32, code, address, DecoderOptions::NONE).decode();
    if decoded.is_invalid() {
        return Instruction::new(1, Control::Invalid);
    }
    let len = decoded.len() as u8;
    if code.starts_with(&CALL_THROUGH_GS) || code.starts_with(&INT_80) {
        return Instruction::new(len, Control::SystemCall);
    }
    let mut instruction = Instruction::new(len, control(&decoded));
    if decoded.flow_control() == FlowControl::ConditionalBranch {
        instruction.condition = Some(Condition::OTHER);
    }
    instruction.is_padding = is_padding(&decoded);
    // A function that returns a struct pops the pointer to it.
    let is_return = decoded.mnemonic() == Mnemonic::Ret;
    instruction.is_unusual = is_unusual(&decoded) && !is_return || code.starts_with(&[0, 0]);
    instruction
}

fn control(decoded: &Decoded) -> Control {
    let label = Target::Address(decoded.near_branch_target());
    match (decoded.flow_control(), decoded.mnemonic()) {
        (_, Mnemonic::Sysenter | Mnemonic::Syscall) => Control::SystemCall,
        (_, Mnemonic::Ret) => Control::Return(TEMPORARY),
        (_, Mnemonic::Hlt | Mnemonic::Int3) => Control::Trap,
        (FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch, _) => {
            Control::Jump(label)
        }
        (FlowControl::IndirectBranch, _) => Control::Jump(Target::Register(TEMPORARY)),
        (FlowControl::Call, _) => Control::Call(label),
        (FlowControl::IndirectCall, _) => Control::Call(Target::Register(TEMPORARY)),
        (FlowControl::Return | FlowControl::Exception, _) => Control::Trap,
        _ => Control::Next,
    }
}

/// Assemblers pad with `lea esi, [esi+0]` too.
fn is_padding(decoded: &Decoded) -> bool {
    match decoded.mnemonic() {
        Mnemonic::Nop | Mnemonic::Int3 => true,
        Mnemonic::Lea => {
            decoded.memory_base() == decoded.op0_register()
                && decoded.memory_index() == Register::None
                && decoded.memory_displacement64() == 0
        }
        _ => false,
    }
}
