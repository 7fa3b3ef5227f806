//! Functions and hooks at the addresses where encoders go wrong.
//!
//! The enumeration takes six aspects in turn: the two addresses, the function's length, the entry points and faults,
//! the instructions that are hard to move into a trampoline, tasks among threads, and every form of instruction. All
//! but the last come with and without CET or BTI. Random cases mix them.

pub mod forms;

use understudy_model::cpu::Cpu;
use understudy_model::patch::function::{self, PIECES_MAX, Part};
use understudy_model::patch::isa::{Piece, aarch64, ppc, x86};
use understudy_model::patch::{Abi, Case, PATCHER_TOC, Task};

use crate::engine::Choices;

/// In a library; across a page, far from that and below 2 GiB; lower still; across 2 GiB; high in 32 bits; across 4 GiB;
/// where Linux puts libraries and programs; the top of user space. Each is cut to the CPU's addresses.
///
/// Only the first two are used unless the addresses are the aspect. A process has room there, so a subject can map them.
const SITES: [u64; 9] = [
    0x3a5c_71e4_1000,
    0x4a17_2ffe,
    0x40_1000,
    0x7fff_fff8,
    0xf7d4_a6b0,
    0xffff_fff8,
    0x7f3a_5c71_e8a0,
    0x5555_5555_8ff8,
    u64::MAX,
];

/// Where not even two bytes can be stored at once.
const END_OF_A_CACHE_LINE: u64 = SITES[0] + 0x3f;

/// Half-words at which a sign is extended or a carry is lost.
const HALVES: [u64; 4] = [0, 0x7fff, 0x8000, 0xffff];
const HALVES_COUNT: u16 = 4 * 4 * 4;

/// The powers of two at which some branch or address instruction runs out of range.
const REACHES: [u32; 9] = [12, 7, 15, 20, 24, 25, 27, 31, 32];
/// Instructions by which a hook is moved around such a limit. A branch is seldom the patch's first.
const NUDGES: [i64; 17] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, -1, -2, -3, -4];
const DISTANCES_COUNT: u16 = 9 * 2 * 17;

/// The most bytes in a function after its prologue.
const BODY_LEN: u64 = 64;
/// The function and the hook are at least this far from each other and from the ends of memory.
const CLEARANCE: u64 = 96;
/// Five no-ops, which Open MPI asks of every hook on 64-bit PowerPC.
const SLED_LEN: u64 = 20;

#[derive(Clone, Copy, PartialEq)]
enum Aspect {
    Addresses,
    Length,
    Entries,
    Original,
    Live,
    Form,
}

/// The addresses that a Linux program can have.
fn user_space_mask(cpu: Cpu) -> u64 {
    match cpu {
        Cpu::Aarch64 => (1 << 48) - 1,
        _ => cpu.address_max().min((1 << 47) - 1),
    }
}

fn in_user_space(cpu: Cpu, address: u64, alignment: u64) -> u64 {
    let mask = user_space_mask(cpu);
    // ARM's kernel has its vectors page at 0xffff0000.
    let reserved = if cpu == Cpu::Arm { 0x2_0000 } else { 0x1000 };
    (address & mask).clamp(0x1_0000, mask - reserved - CLEARANCE) & !(alignment - 1)
}

fn hook_address(site: u64, alignment: u64, choice: u64) -> u64 {
    let Some(halves) = choice.checked_sub(DISTANCES_COUNT.into()) else {
        let (reach, backward, nudge) = (
            REACHES[choice as usize / 34],
            choice / 17 % 2 == 1,
            NUDGES[choice as usize % 17],
        );
        let distance = if backward {
            -1_i64 << reach
        } else {
            1 << reach
        };
        return site.wrapping_add_signed(distance + nudge * alignment as i64);
    };
    (0..3)
        .map(|half| HALVES[(halves >> (2 * half)) as usize % 4] << (16 * half))
        .sum()
}

/// Every choice is drawn whether or not it is used, so that shrinking one does not move the rest.
pub fn draw(choices: &mut Choices) -> Case {
    let (site_noise, hook_noise) = (choices.sometimes(1 << 48), choices.sometimes(1 << 48));
    let page_offset_noise = choices.sometimes(1 << 12);
    let aspect = choices.each_of(&[
        Aspect::Entries,
        Aspect::Length,
        Aspect::Addresses,
        Aspect::Original,
        Aspect::Live,
        Aspect::Form,
    ]);
    // A live task costs as much as a hundred other cases.
    let is_live = choices.any(16) == 0 && aspect == Aspect::Live;
    let abi = choices.each_of(Abi::ALL);
    let cpu = abi.cpu();
    let (alignment, has_toc, is_v2) = (
        abi.instruction_alignment(),
        cpu.has_toc(),
        abi == Abi::Ppc64ElfV2,
    );
    let is_form = aspect == Aspect::Form;
    let has_pads = abi.convention().protection.is_some();
    let protected = choices.each_if(!is_form, if has_pads { 2 } else { 1 }) == 1;
    let changes_state = choices.each_if(!is_form, if cpu == Cpu::Arm { 2 } else { 1 }) == 1;
    let hook_thumb = (abi == Abi::Thumb) != changes_state;
    let hook_alignment = abi.in_state(hook_thumb).instruction_alignment();

    let entries = aspect == Aspect::Entries;
    let later_allocations = choices.sometimes(8) as u32;
    let allocations = [None, None, None, Some(1 + later_allocations), Some(0)]
        [choices.each_if(entries, 5) as usize];
    let hook_pad = aarch64::FUNCTION_PADS
        [choices.each_if(entries && protected && cpu == Cpu::Aarch64, 4) as usize];
    let module = choices.each_if(entries && has_toc, 3);
    let site_local_entry = [8, 0, 16][choices.each_if(entries && is_v2, 3) as usize];
    let hook_local_entry = [8, 0][choices.each_if(entries && is_v2, 2) as usize];
    let shortened_by =
        choices.each_if(aspect == Aspect::Length, (BODY_LEN / alignment) as u16) * alignment;

    let addresses = aspect == Aspect::Addresses;
    let site = match aspect {
        _ if is_live => choices.each_of(&[SITES[0], SITES[1], END_OF_A_CACHE_LINE]),
        Aspect::Original => choices.each_of(&SITES[..2]),
        // Thumb's literals are found from a pc that is rounded down to a word. On x86-64, some patchers reach only
        // what is near their own mappings, and others only what is below 2 GiB.
        Aspect::Form => SITES[choices.each_if(matches!(abi, Abi::Thumb | Abi::X86_64), 2) as usize],
        Aspect::Live => SITES[choices.sometimes(2) as usize],
        _ => SITES[choices.each_if(addresses, SITES.len() as u16) as usize],
    };
    let site = in_user_space(cpu, site ^ site_noise ^ page_offset_noise, alignment);
    // The other aspects get a hook that is near, and one that no short branch reaches.
    let placement = choices.each_if(
        !is_form,
        if addresses {
            DISTANCES_COUNT + HALVES_COUNT
        } else {
            2
        },
    );
    let hook = if addresses || placement == 0 {
        hook_address(site, hook_alignment, placement)
    } else {
        0x3e12_3456_789c
    };
    let mut hook = in_user_space(cpu, hook ^ hook_noise, hook_alignment);
    let in_the_patchers_module = has_toc && module == 1;
    if in_the_patchers_module {
        hook = PATCHER_TOC - 0x100_0000 + hook % 0x1_0000;
    }
    let task = Task::ALL[choices.each_if(is_live, Task::ALL.len() as u16) as usize];
    let keeps_original = aspect == Aspect::Original || is_form;
    let start = Start::draw(choices, abi, aspect);
    if hook.abs_diff(site)
        < if is_live || keeps_original {
            2 * CLEARANCE
        } else {
            CLEARANCE
        }
    {
        hook = (site ^ 0x10_0000) & !(hook_alignment - 1);
    }

    let mut case = Case::new(abi, site, hook);
    let context = &mut case.context;
    context.hook_thumb = hook_thumb;
    if !is_live && !keeps_original {
        context.allocations = allocations;
    }
    match cpu {
        Cpu::I386 | Cpu::X86_64 if protected => {
            let pad = if cpu == Cpu::I386 {
                x86::ENDBR32
            } else {
                x86::ENDBR64
            };
            (context.cet, context.site_prologue, context.hook_prologue) =
                (true, pad.into(), pad.into());
        }
        Cpu::Aarch64 if protected => {
            (context.bti, context.site_prologue, context.hook_prologue) = (
                true,
                aarch64::BTI_C.to_le_bytes().into(),
                hook_pad.to_le_bytes().into(),
            );
        }
        Cpu::Ppc64 | Cpu::Ppc64Le => {
            let own_toc = |function: u64| (function & !0xffff) + 0x2_7f00;
            let hook_toc = match module {
                _ if in_the_patchers_module => PATCHER_TOC,
                2 if hook.abs_diff(site) < 1 << 30 => own_toc(site),
                _ => own_toc(hook) + 0x1_0000,
            };
            let (site_entry, hook_entry) = if is_v2 {
                (site_local_entry, hook_local_entry)
            } else {
                (0, 0)
            };
            add_tocs(
                &mut case,
                (own_toc(site), site_entry),
                (hook_toc, hook_entry),
            );
        }
        _ => {}
    }
    case.context.site_len = Some(case.context.site_prologue.len() as u64 + BODY_LEN - shortened_by);
    if is_live {
        case.context.live = Some(task);
        case.context.site_code = function::generate(&case, &[]);
    } else if keeps_original {
        case.context.keep_original = true;
        case.name = start.name();
        case.context.site_code = function::generate(&case, &start.parts());
    }
    if is_live || keeps_original {
        case.context.site_len = Some(case.context.site_code.len() as u64);
    }
    case
}

/// A case that any patcher for a CPU should take, original and all.
pub fn plain_function(cpu: Cpu) -> Case {
    let abi = Abi::ALL
        .iter()
        .copied()
        .find(|abi| abi.cpu() == cpu)
        .expect("every CPU has an ABI");
    let site = in_user_space(cpu, SITES[0], 4);
    let mut case = Case::new(abi, site, site + 0x1000);
    if cpu.has_toc() {
        let entry = if abi == Abi::Ppc64ElfV2 { 8 } else { 0 };
        add_tocs(&mut case, (PATCHER_TOC, entry), (PATCHER_TOC, entry));
    }
    case.context.site_code = function::generate(&case, &[]);
    case.context.keep_original = true;
    case
}

/// What a function starts with: some pieces, and then perhaps one more instruction.
struct Start {
    pieces: Vec<&'static Piece>,
    form: Option<&'static [u8]>,
}

impl Start {
    fn draw(choices: &mut Choices, abi: Abi, aspect: Aspect) -> Self {
        let known = abi.convention().instructions.pieces();
        let mut pieces = Vec::new();
        for index in 0..PIECES_MAX {
            let pick = choices.each_if(
                aspect == Aspect::Original && index < 2,
                known.len() as u16 + 1,
            );
            pieces.extend(picked(known, pick));
        }
        let has_forms = matches!(aspect, Aspect::Original | Aspect::Form);
        let forms = if has_forms { forms::of(abi) } else { &[] };
        let pick = choices.each_if(aspect == Aspect::Form, forms.len() as u16 + 1);
        Self {
            pieces,
            form: picked(forms, pick).map(Vec::as_slice),
        }
    }

    fn parts(&self) -> Vec<Part<'static>> {
        let pieces = self.pieces.iter().map(|piece| Part::Piece(piece));
        pieces.chain(self.form.map(Part::Fixed)).collect()
    }

    fn name(&self) -> String {
        let mut names = Vec::from_iter(self.pieces.iter().map(|piece| piece.name.to_owned()));
        if let Some(form) = self.form {
            names.push(hex::encode(form));
        }
        names.join(", ")
    }
}

/// Zero picks nothing.
fn picked<T>(options: &[T], pick: u64) -> Option<&T> {
    options.get((pick as usize).checked_sub(1)?)
}

/// Gives the function and the hook each a TOC and a local entry point. Under ELFv2, one with a
/// single entry point uses no TOC.
pub fn add_tocs(
    case: &mut Case,
    (site_toc, site_entry): (u64, u64),
    (hook_toc, hook_entry): (u64, u64),
) {
    let (order, is_v1) = (case.abi.cpu().byte_order(), case.abi == Abi::Ppc64ElfV1);
    let context = &mut case.context;
    context.site_local_entry = site_entry;
    context.site_toc = (is_v1 || site_entry > 0).then_some(site_toc);
    context.site_prologue = order.words(&ppc::toc_setup(case.site, site_toc, site_entry));
    context.hook_local_entry = hook_entry;
    context.hook_toc = (is_v1 || hook_entry > 0).then_some(hook_toc);
    context.hook_global_entry = hook_entry > 0;
    context.hook_sled = SLED_LEN;
    let mut prologue = ppc::toc_setup(case.hook, hook_toc, hook_entry);
    prologue.resize((hook_entry + SLED_LEN) as usize / 4, ppc::NOP);
    context.hook_prologue = order.words(&prologue);
}
