//! Unwinds a stream of samples with framehop.
//!
//! This file is also compiled against a user's own `framehop`, so it uses only that and `object`.

use std::io::{self, BufReader, BufWriter, Read, Write};

use framehop::aarch64::{CacheAarch64, PtrAuthMask, UnwindRegsAarch64, UnwinderAarch64};
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{ExplicitModuleSectionInfo, Module, Unwinder};
use object::{Object, ObjectSection};

fn number(from: &mut impl Read) -> io::Result<u64> {
    let mut bytes = [0; 8];
    from.read_exact(&mut bytes)
        .map(|()| u64::from_le_bytes(bytes))
}

fn blob(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; number(from)? as usize];
    from.read_exact(&mut bytes).map(|()| bytes)
}

fn modules(mut list: &[u8]) -> io::Result<Vec<Module<Vec<u8>>>> {
    let mut modules = Vec::new();
    while !list.is_empty() {
        let (bias, start, end) = (number(&mut list)?, number(&mut list)?, number(&mut list)?);
        let (path, image) = (
            String::from_utf8_lossy(&blob(&mut list)?).into_owned(),
            blob(&mut list)?,
        );
        let data = if path.is_empty() {
            image
        } else {
            std::fs::read(&path)?
        };
        let file = object::File::parse(&*data).map_err(io::Error::other)?;
        let range = |name| {
            file.section_by_name(name)
                .map(|one| one.address()..one.address() + one.size())
        };
        let bytes = |name| {
            Some(
                file.section_by_name(name)?
                    .uncompressed_data()
                    .ok()?
                    .into_owned(),
            )
        };
        let sections = ExplicitModuleSectionInfo {
            base_svma: start.wrapping_sub(bias),
            text_svma: range(".text"),
            got_svma: range(".got"),
            eh_frame_svma: range(".eh_frame"),
            eh_frame: bytes(".eh_frame"),
            eh_frame_hdr_svma: range(".eh_frame_hdr"),
            eh_frame_hdr: bytes(".eh_frame_hdr"),
            debug_frame: bytes(".debug_frame"),
            ..Default::default()
        };
        modules.push(Module::new(path, start..end, start, sections));
    }
    Ok(modules)
}

struct Sample {
    pc: u64,
    depth_max: usize,
    stack_address: u64,
    stack: Vec<u8>,
}

/// The callers, and whether the walk ended with an error.
fn walk<U: Unwinder>(
    unwinder: &U,
    cache: &mut U::Cache,
    registers: U::UnwindRegs,
    sample: &Sample,
) -> (Vec<u64>, bool) {
    let mut read = |address: u64| {
        let rest = sample
            .stack
            .get(address.wrapping_sub(sample.stack_address) as usize..);
        rest.and_then(<[u8]>::first_chunk)
            .map(|word| u64::from_le_bytes(*word))
            .ok_or(())
    };
    let (mut frames, mut callers) = (
        unwinder.iter_frames(sample.pc, registers, cache, &mut read),
        Vec::new(),
    );
    while callers.len() < sample.depth_max {
        match frames.next() {
            Ok(Some(frame)) => callers.extend(frame.is_return_address().then(|| frame.address())),
            end => return (callers, end.is_err()),
        }
    }
    (callers, false)
}

pub fn serve(requests: impl Read, replies: impl Write) -> io::Result<()> {
    let mut requests = BufReader::with_capacity(1 << 16, requests);
    let mut replies = BufWriter::with_capacity(1 << 16, replies);
    let (mut arm, mut arm_cache) = (UnwinderAarch64::<Vec<u8>>::new(), CacheAarch64::new());
    let (mut x86, mut x86_cache) = (UnwinderX86_64::<Vec<u8>>::new(), CacheX86_64::new());
    let mut loaded = Vec::new();
    loop {
        if requests.buffer().is_empty() {
            replies.flush()?;
        }
        let mut head = [0; 36];
        for word in &mut head {
            *word = number(&mut requests)?;
        }
        let [machine, pc, depth_max, registers @ .., stack_address] = head;
        let sample = Sample {
            pc,
            depth_max: depth_max as usize,
            stack_address,
            stack: blob(&mut requests)?,
        };
        let (list, is_arm) = (
            blob(&mut requests)?,
            machine == u64::from(object::elf::EM_AARCH64),
        );
        if list != loaded {
            (arm, x86) = (UnwinderAarch64::new(), UnwinderX86_64::new());
            (arm_cache, x86_cache) = (CacheAarch64::new(), CacheX86_64::new());
            modules(&list)?.into_iter().for_each(|module| {
                if is_arm {
                    arm.add_module(module)
                } else {
                    x86.add_module(module)
                }
            });
            loaded = list;
        }
        let (callers, unsure) = if is_arm {
            let mask = PtrAuthMask::from_max_known_address(arm.max_known_code_address());
            let registers = UnwindRegsAarch64::new_with_ptr_auth_mask(
                mask,
                registers[30],
                registers[31],
                registers[29],
            );
            walk(&arm, &mut arm_cache, registers, &sample)
        } else {
            walk(
                &x86,
                &mut x86_cache,
                UnwindRegsX86_64::new(pc, registers[7], registers[6]),
                &sample,
            )
        };
        writeln!(
            replies,
            r#"{{"answer":{{"callers":{callers:?},"unsure":{unsure}}}}}"#
        )?;
    }
}
