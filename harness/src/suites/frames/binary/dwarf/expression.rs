//! DWARF expressions: gimli evaluates them on real values, and the model reads them as operations.

use gimli::{EndianSlice, EvaluationResult, LittleEndian, Value};
use understudy_model::frames::row::{Expression, Operation};
use understudy_model::frames::{Arch, Memory, Registers};

use crate::frames::binary::reader::Damage;

/// An expression that runs longer is in a loop.
const OPERATIONS_MAX: u32 = 1000;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

pub fn read(arch: Arch, code: &[u8]) -> Result<Expression, Damage> {
    let encoding = gimli::Encoding {
        address_size: arch.word_size() as u8,
        format: gimli::Format::Dwarf32,
        version: 4,
    };
    let mut operations = Vec::new();
    let mut rest = Bytes::new(code, LittleEndian);
    while !rest.is_empty() {
        let parsed = gimli::Operation::parse(&mut rest, encoding).or(Err(Damage::Expression))?;
        translate(parsed, &mut operations);
    }
    if operations.is_empty() {
        return Err(Damage::Expression);
    }
    let code = code.to_vec();
    Ok(Expression::new(
        operations,
        move |registers, memory, cfa| evaluate(&code, encoding, registers, memory, cfa),
    ))
}

fn translate(parsed: gimli::Operation<Bytes>, operations: &mut Vec<Operation>) {
    use gimli::Operation as Parsed;
    let operation = match parsed {
        Parsed::Nop => return,
        Parsed::UnsignedConstant { value } => Operation::Constant(value as i64),
        Parsed::SignedConstant { value } => Operation::Constant(value),
        Parsed::RegisterOffset {
            register, offset, ..
        } => Operation::Register(register.0, offset),
        Parsed::PlusConstant { value } => {
            operations.push(Operation::Constant(value as i64));
            Operation::Add
        }
        Parsed::Deref { size, .. } => Operation::Load(size),
        Parsed::Pick { index } => Operation::Pick(index),
        Parsed::Drop => Operation::Drop,
        Parsed::Swap => Operation::Swap,
        Parsed::Plus => Operation::Add,
        Parsed::Minus => Operation::Subtract,
        Parsed::Mul => Operation::Multiply,
        Parsed::And => Operation::And,
        Parsed::Shl => Operation::ShiftLeft,
        Parsed::Ge => Operation::IsAtLeast,
        _ => Operation::Other,
    };
    operations.push(operation);
}

fn evaluate(
    code: &[u8],
    encoding: gimli::Encoding,
    registers: &Registers,
    memory: &dyn Memory,
    cfa: Option<u64>,
) -> Option<u64> {
    let mut evaluation = gimli::Expression(Bytes::new(code, LittleEndian)).evaluation(encoding);
    evaluation.set_max_iterations(OPERATIONS_MAX);
    if let Some(cfa) = cfa {
        evaluation.set_initial_value(cfa);
    }
    let mut state = evaluation.evaluate();
    loop {
        state = match state.ok()? {
            EvaluationResult::Complete => return evaluation.value_result()?.to_u64(u64::MAX).ok(),
            EvaluationResult::RequiresRegister { register, .. } => {
                evaluation.resume_with_register(Value::Generic(registers.numbered(register.0)?))
            }
            EvaluationResult::RequiresMemory {
                address,
                size: size @ 1..=8,
                ..
            } => {
                evaluation.resume_with_memory(Value::Generic(memory.number(address, size.into())?))
            }
            _ => return None,
        };
    }
}
