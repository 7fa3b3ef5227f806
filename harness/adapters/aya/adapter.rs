//! Runs aya's CO-RE relocation on a stream of requests, with no kernel.
//!
//! This file is also compiled against a user's own `aya-obj`, so it uses no other crate.

use std::io::{self, BufReader, BufWriter, Read, Write};

use aya_obj::Object;
use aya_obj::btf::Btf;

const MOV64_IMMEDIATE: u8 = 0xb7;

/// A request is the lengths of an ELF object and of the target's BTF, and then both.
pub fn serve(requests: impl Read, replies: impl Write) -> io::Result<()> {
    let mut requests = BufReader::with_capacity(1 << 16, requests);
    let mut replies = BufWriter::with_capacity(1 << 16, replies);
    let (mut object, mut target) = (Vec::new(), Vec::new());
    loop {
        if requests.buffer().is_empty() {
            replies.flush()?;
        }
        for blob in [&mut object, &mut target] {
            let mut len = [0; 4];
            requests.read_exact(&mut len)?;
            blob.resize(u32::from_le_bytes(len) as usize, 0);
        }
        requests.read_exact(&mut object)?;
        requests.read_exact(&mut target)?;
        let quote =
            |text: &str| text.replace(|c: char| c.is_control() || c == '"' || c == '\\', "'");
        match std::panic::catch_unwind(|| relocate(&object, &target)) {
            Ok(Ok([offset, size, left, right, signed])) => writeln!(
                replies,
                r#"{{"answer":{{"byte_offset":{offset},"byte_size":{size},"left_shift":{left},"right_shift":{right},"signed":{}}}}}"#,
                signed != 0
            ),
            Ok(Err(reason)) => writeln!(replies, r#"{{"refused":"{}"}}"#, quote(&reason)),
            Err(panic) => {
                let message = panic
                    .downcast_ref::<String>()
                    .map(String::as_str)
                    .or(panic.downcast_ref().copied());
                writeln!(
                    replies,
                    r#"{{"crashed":"panic: {}"}}"#,
                    quote(message.unwrap_or_default())
                )
            }
        }?;
    }
}

fn relocate(object: &[u8], target: &[u8]) -> Result<[i32; 5], String> {
    let mut object = Object::parse(object).map_err(|error| format!("{error:?}"))?;
    let target = Btf::parse(target, object.endianness).map_err(|error| format!("{error:?}"))?;
    object
        .relocate_btf(&target)
        .map_err(|error| format!("{error:?}"))?;
    let instructions = &object
        .functions
        .values()
        .next()
        .ok_or("it found no program")?
        .instructions[..5];
    if instructions
        .iter()
        .any(|instruction| instruction.code != MOV64_IMMEDIATE)
    {
        return Err("the instruction was poisoned".into());
    }
    Ok(std::array::from_fn(|index| instructions[index].imm))
}
