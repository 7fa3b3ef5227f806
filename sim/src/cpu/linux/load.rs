//! What `execve` does: maps a program and its interpreter, and builds the first stack.

use std::path::Path;

use object::elf::{PF_R, PF_W, PF_X, PT_GNU_STACK, PT_INTERP};
use understudy_model::cpu::{Cpu, Span};
use unicorn_engine::Prot;

use super::abi::{Layout, abi};
use super::context::Context;
use super::elf::Headers;
use super::kernel::Kernel;
use super::pool::Pool;
use super::space::{STACK_LEN, Space};
use super::tree::Tree;
use super::{Launch, LoadError, kernel_code, read_program};
use crate::cpu::memory::{PAGE, pages};

/// Returns a kernel whose one thread is at the first instruction.
pub fn load(
    launch: &Launch,
    parse: fn(&[u8]) -> Result<Headers, String>,
    layout: impl Fn(Cpu) -> Layout,
) -> Result<Kernel, LoadError> {
    let tree = Tree::new(launch.sysroot.clone(), launch.folder.clone());
    let data = read_program(&launch.program)?;
    let headers = parse(&data)?;
    let cpu = headers.cpu;
    let abi = abi(cpu);
    headers.check_is_program()?;
    let layout = layout(cpu);
    let mut space = Space::new(Pool::new(layout.memory_len)?, layout);
    let bias = if headers.is_movable {
        aligned_base(layout.program_base, headers.alignment)
    } else {
        0
    };
    place(&mut space, &launch.program, &data, &headers, bias)?;
    if headers
        .find(PT_GNU_STACK)
        .is_some_and(|stack| stack.flags & PF_X != 0)
    {
        space.protect(
            Span::new(layout.stack_top - STACK_LEN, STACK_LEN),
            Prot::ALL,
        );
    }
    let entry = headers.entry.wrapping_add(bias);
    let (base, start) = match headers.find(PT_INTERP) {
        Some(segment) => {
            let name = data
                .get(segment.in_file.address as usize..segment.in_file.end() as usize)
                .unwrap_or_default();
            interpreter(
                &mut space,
                cpu,
                String::from_utf8_lossy(name).trim_end_matches('\0'),
                &tree,
            )?
        }
        None => (0, entry),
    };
    let header_len = if cpu.word_size() == 8 { 56 } else { 32 };
    let mut facts = vec![
        (
            libc::AT_PHDR,
            headers
                .address_of_table()
                .map_or(0, |address| address + bias),
        ),
        (libc::AT_PHENT, header_len),
        (libc::AT_PHNUM, headers.table.len / header_len),
        (libc::AT_PAGESZ, PAGE),
        (libc::AT_BASE, base),
        (libc::AT_ENTRY, entry),
        (libc::AT_HWCAP, abi.capabilities[0]),
        (libc::AT_HWCAP2, abi.capabilities[1]),
        (libc::AT_CLKTCK, 100),
        (libc::AT_SECURE, 0),
    ];
    if cpu.is_powerpc() {
        const AT_DCACHEBSIZE: u64 = 19;
        const AT_ICACHEBSIZE: u64 = 20;
        facts.extend([AT_DCACHEBSIZE, AT_ICACHEBSIZE].map(|key| (key, abi.cache_line_len)));
    }
    let sp = first_stack(&mut space, cpu, launch, &facts)
        .ok_or("its arguments do not fit on the stack")?;
    kernel_code::map(&mut space, cpu).ok_or("it does not fit in the emulator's memory")?;
    let heap = (headers.extent().end() + bias).next_multiple_of(PAGE);
    let start_bias = if base == 0 { bias } else { base };
    let context =
        first_context(&space, cpu, start, start_bias, sp).ok_or("its entry point is not mapped")?;
    let mut kernel = Kernel::new(space, tree, launch.program.clone(), heap, context);
    kernel.entry = cpu.code_address(entry);
    kernel.features.find_getauxval(&data, bias);
    Ok(kernel)
}

/// Under ELFv1 an entry point is a descriptor, which the loader has yet to relocate by `bias`.
fn first_context(space: &Space, cpu: Cpu, start: u64, bias: u64, sp: u64) -> Option<Context> {
    let mut context = Context::at_start(cpu, start, sp);
    if cpu == Cpu::Ppc64 {
        let descriptor = space.bytes(Span::new(start, 16))?;
        let relocated = |bytes| cpu.byte_order().number(bytes).wrapping_add(bias);
        context.jump(relocated(&descriptor[..8]));
        context.general[2] = relocated(&descriptor[8..]);
    } else if cpu == Cpu::Ppc64Le {
        context.general[12] = start;
    }
    Some(context)
}

/// Linux rounds down, as here, unless that would leave nothing but address 0.
fn aligned_base(base: u64, alignment: u64) -> u64 {
    if alignment > base {
        alignment
    } else {
        base - base % alignment
    }
}

/// Returns its base and its entry point.
fn interpreter(space: &mut Space, cpu: Cpu, name: &str, tree: &Tree) -> Result<(u64, u64), String> {
    let path = tree.on_host(Path::new(name));
    if !path.exists() {
        let place = tree.sysroot().map_or("on this machine".into(), |root| {
            format!("under {}", root.display())
        });
        return Err(format!(
            "it is dynamically linked, and its loader {name} is not {place}; give --sysroot the folder that holds the {cpu} libraries"
        ));
    }
    let about = |cause: String| format!("its loader {}: {cause}", path.display());
    let data = read_program(&path).map_err(about)?;
    let headers = Headers::parse_any(&data).map_err(about)?;
    if headers.cpu != cpu {
        return Err(about(format!(
            "it is for {}, and the program is for {cpu}",
            headers.cpu
        )));
    }
    let room = space.find_room(
        headers.extent().end().next_multiple_of(PAGE),
        space.layout.mappings_top,
    );
    let base = room.filter(|_| headers.is_movable).unwrap_or(0);
    place(space, &path, &data, &headers, base).map_err(about)?;
    Ok((base, headers.entry.wrapping_add(base)))
}

fn place(
    space: &mut Space,
    path: &Path,
    data: &[u8],
    headers: &Headers,
    bias: u64,
) -> Result<(), String> {
    if headers.extent().end().saturating_add(bias) > space.layout.stack_top - STACK_LEN {
        return Err("a segment lies outside the addresses that a program has".into());
    }
    for segment in headers.loaded().filter(|segment| segment.in_memory.len > 0) {
        let span = Span::new(segment.in_memory.address + bias, segment.in_memory.len);
        let rights = [(PF_R, Prot::READ), (PF_W, Prot::WRITE), (PF_X, Prot::EXEC)];
        let granted = rights
            .into_iter()
            .filter(|(flag, _)| segment.flags & flag != 0);
        let protection = granted.fold(Prot::NONE, |all, (_, right)| all | right);
        // Whole pages of the file are mapped, and one may be shared with the segment before.
        let start = segment.in_file.address.saturating_sub(span.address % PAGE);
        space.map(pages(span), protection, Some((path.into(), start)));
        let bytes = data
            .get(start as usize..segment.in_file.end() as usize)
            .filter(|_| segment.in_file.len > 0);
        let first = span.address - (segment.in_file.address - start);
        space
            .write(first, bytes.unwrap_or_default())
            .ok_or("it does not fit in the emulator's memory")?;
    }
    Ok(())
}

/// Returns the stack pointer.
fn first_stack(space: &mut Space, cpu: Cpu, launch: &Launch, facts: &[(u64, u64)]) -> Option<u64> {
    let mut top = space.layout.stack_top - 8;
    let mut push = |text: &str| {
        top = top.checked_sub(text.len() as u64 + 1)?;
        space.write(top, text.as_bytes()).map(|()| top)
    };
    // The folder stays out of it, so that the same instructions run wherever the program is.
    let name = format!("./{}", launch.program.file_name()?.to_string_lossy());
    let mut words = vec![launch.arguments.len() as u64 + 1, push(&name)?];
    for list in [&launch.arguments, &launch.environment] {
        for text in list {
            words.push(push(text)?);
        }
        words.push(0);
    }
    let strings = [
        (libc::AT_RANDOM, "not very random."),
        (libc::AT_PLATFORM, abi(cpu).platform),
        (libc::AT_EXECFN, &name),
    ];
    for (key, text) in strings {
        words.extend([key, push(text)?]);
    }
    words.extend(
        facts
            .iter()
            .flat_map(|(key, value)| [*key, *value])
            .chain([libc::AT_NULL, 0]),
    );
    let bytes_of = |word: &u64| cpu.byte_order().bytes(*word, cpu.word_size() as usize);
    let bytes = Vec::from_iter(words.iter().flat_map(bytes_of));
    let sp = top.checked_sub(bytes.len() as u64)? & !15;
    space.write(sp, &bytes).map(|()| sp)
}
