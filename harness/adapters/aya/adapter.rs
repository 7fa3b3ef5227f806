//! Runs aya's CO-RE relocation on a stream of requests, with no kernel.
//!
//! This file is also compiled against a user's own `aya-obj`, so it uses no other crate.

use std::error::Error;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use aya_obj::Object;
use aya_obj::btf::Btf;
use aya_obj::generated::bpf_insn;

const MOV64_IMMEDIATE: u8 = 0xb7;
const LOAD_WIDE: u8 = 0x18;
const CALL: u8 = 0x85;
/// The first word of a request about one field.
const FIELD: u32 = 0;
/// A relocation of a whole object starts with its section, its offset in that, and its position in its function.
const SITE_LEN: usize = 40;

fn read_word(requests: &mut impl Read) -> io::Result<u32> {
    let mut word = [0; 4];
    requests.read_exact(&mut word)?;
    Ok(u32::from_le_bytes(word))
}

/// A request is its kind, and blobs that each follow their length: an ELF object and a kernel's BTF, and for a whole
/// object also the files that hold the BTF instead, the relocations, and their functions' names.
pub fn serve(requests: impl Read, replies: impl Write) -> io::Result<()> {
    let mut requests = BufReader::with_capacity(1 << 16, requests);
    let mut replies = BufWriter::with_capacity(1 << 16, replies);
    let mut blobs: [Vec<u8>; 5] = Default::default();
    let mut from_file = None;
    loop {
        if requests.buffer().is_empty() {
            replies.flush()?;
        }
        let is_field = read_word(&mut requests)? == FIELD;
        for blob in &mut blobs[..if is_field { 2 } else { 5 }] {
            blob.resize(read_word(&mut requests)? as usize, 0);
            requests.read_exact(blob)?;
        }
        let relocate = || {
            if is_field {
                relocate_field(&blobs[0], &blobs[1])
            } else {
                relocate_object(&blobs, &mut from_file)
            }
        };
        let quote =
            |text: &str| text.replace(|c: char| c.is_control() || c == '"' || c == '\\', "'");
        match catch_unwind(AssertUnwindSafe(relocate)) {
            Ok(Ok(answer)) => writeln!(replies, r#"{{"answer":{answer}}}"#),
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

fn reason(error: impl Error) -> String {
    format!("{error:?}")
}

fn relocate_field(object: &[u8], target: &[u8]) -> Result<String, String> {
    let mut object = Object::parse(object).map_err(reason)?;
    let target = Btf::parse(target, object.endianness).map_err(reason)?;
    object.relocate_btf(&target).map_err(reason)?;
    let function = object.functions.values().next();
    let instructions = &function.ok_or("it found no program")?.instructions[..5];
    if instructions
        .iter()
        .any(|instruction| instruction.code != MOV64_IMMEDIATE)
    {
        return Err("the instruction was poisoned".into());
    }
    let [offset, size, left, right, signed] = std::array::from_fn(|index| instructions[index].imm);
    Ok(format!(
        r#"{{"byte_offset":{offset},"byte_size":{size},"left_shift":{left},"right_shift":{right},"signed":{}}}"#,
        signed != 0
    ))
}

/// All the requests to one process that name files name the same ones. aya does not look in modules.
fn relocate_object(
    [elf, btf, paths, sites, _]: &[Vec<u8>; 5],
    from_file: &mut Option<Btf>,
) -> Result<String, String> {
    let mut object = Object::parse(elf).map_err(reason)?;
    let given;
    let target = if paths.is_empty() {
        given = Btf::parse(btf, object.endianness).map_err(reason)?;
        &given
    } else if let Some(target) = from_file {
        target
    } else {
        let paths = String::from_utf8_lossy(paths);
        let bytes = std::fs::read(paths.split('\0').next().unwrap_or_default()).map_err(reason)?;
        from_file.insert(Btf::parse(&bytes, object.endianness).map_err(reason)?)
    };
    object.relocate_btf(target).map_err(reason)?;

    let mut patches = Vec::new();
    for mut site in sites.chunks_exact(SITE_LEN) {
        let mut word = || {
            read_word(&mut site)
                .map(|word| word as usize)
                .map_err(reason)
        };
        let [section, offset, index] = [word()?, word()?, word()?];
        let function = object
            .functions
            .get(&(section, (offset - 8 * index) as u64));
        patches.push(patch(
            &function.ok_or("it found no function")?.instructions[index..],
        ));
    }
    Ok(format!("[{}]", patches.join(",")))
}

fn patch(instructions: &[bpf_insn]) -> String {
    let bpf_insn { code, off, imm, .. } = instructions[0];
    let constant = match code {
        CALL => return "null".into(),
        LOAD_WIDE => i64::from(instructions[1].imm) << 32 | i64::from(imm as u32),
        _ => imm.into(),
    };
    format!(r#"{{"opcode":{code},"offset":{off},"constant":{constant}}}"#)
}
