//! The built-in walkers, and the program's own tables.

mod framehop;
pub mod gator;
mod libdw;
mod prediction;
pub mod shim;
mod unwinders;

use understudy_model::frames::oracle::Fault;
use understudy_model::frames::{Arch, Backtrace, Caller, Sample, reference};

use super::map::Map;
use super::{Frames, describe};
use crate::engine::{Adapter, Driver, Evidence, Launch, Subject};
use crate::setup::{Builtin, Release};

/// The subject that is a program's own unwind tables.
pub const TABLES: &str = "cfi";

pub static ALL: &[Builtin<Frames>] = &[
    Builtin {
        name: TABLES,
        releases: &[Release::Linked("", tables)],
        recipe: None,
    },
    gator::REAL,
    gator::TWIN,
    libdw::BUILTIN,
    framehop::BUILTIN,
    unwinders::LIBGCC,
    unwinders::LIBUNWIND,
    unwinders::LLVM,
];

/// On a real program, `program::tables` does this work in place.
fn tables() -> Subject<Frames> {
    let walk = |sample: &Sample| {
        Map::with(sample, |map| {
            reference::trusting(&sample.registers, sample.depth_max, map, &sample.stack)
        })
        .ok()
    };
    let out_of_scope = |sample: &Sample| {
        sample
            .truth
            .corruption
            .map(|_| "a table does not describe a corrupt stack")
    };
    Subject {
        out_of_scope,
        is_part_of_input: true,
        ..Subject::pure(TABLES, walk)
    }
}

fn words(values: impl IntoIterator<Item = u64>, out: &mut Vec<u8>) {
    out.extend(values.into_iter().flat_map(u64::to_le_bytes));
}

fn blob(bytes: &[u8], out: &mut Vec<u8>) {
    words([bytes.len() as u64], out);
    out.extend_from_slice(bytes);
}

/// A walker that reads unwind tables. Numbers have eight bytes, and a blob starts with its length.
///
/// A request is the ELF machine, the pc, the most callers, 32 registers in DWARF's order, the stack's address,
/// the stack, and a blob of modules. Each of those is a bias, a start, an end, a path and an image.
fn table_walker(launch: Launch) -> Subject<Frames> {
    fn encode(sample: &Sample, out: &mut Vec<u8>) {
        let (registers, arch) = (&sample.registers, sample.arch());
        let machine = match arch {
            Arch::Aarch64 => object::elf::EM_AARCH64,
            Arch::Arm => object::elf::EM_ARM,
            _ => object::elf::EM_X86_64,
        };
        let mut numbered = [0; 32];
        for slot in arch.slots().filter(|slot| arch.dwarf_of(*slot) < 32) {
            numbered[usize::from(arch.dwarf_of(slot))] = registers.slots[slot];
        }
        words(
            [machine.into(), registers.pc, sample.depth_max as u64]
                .into_iter()
                .chain(numbered),
            out,
        );
        words([sample.stack.address], out);
        blob(&sample.stack.bytes, out);
        let mut modules = Vec::new();
        for module in sample.modules.iter() {
            words([module.bias, module.start, module.end], &mut modules);
            blob(module.path.as_bytes(), &mut modules);
            blob(&module.image, &mut modules);
        }
        blob(&modules, out);
    }
    Subject::driven(
        "",
        Driver::Adapter(Adapter {
            launch,
            encode,
            decode: crate::engine::decode,
            buffers: true,
        }),
    )
}

const MISSING: &str = "missing-frame";
const BOGUS: &str = "bogus-frame";
const DUPLICATE: &str = "duplicate-frame";

/// A name, the rules that it breaks, a reason, and the circumstance in which it strikes.
type Defect = (
    &'static str,
    &'static [&'static str],
    &'static str,
    fn(&Evidence<Frames>) -> bool,
);

/// A violation is a defect's if it has that defect's circumstance, and the walker's twin does the same.
fn declare_each(
    mut subject: Subject<Frames>,
    is_predicted: impl Fn(&Evidence<Frames>) -> bool + Copy + Send + Sync + 'static,
    defects: &[Defect],
) -> Subject<Frames> {
    for &(name, rules, reason, has_circumstance) in defects {
        // One mistake in a walk breaks several rules.
        for rule in rules {
            subject = subject.known_defect(name, rule, reason, move |seen| {
                has_circumstance(seen) && is_predicted(seen)
            });
        }
    }
    subject
}

/// For a twin that predicts backtraces, and no crash.
fn by_answer(
    is_predicted: fn(&Sample, &Backtrace) -> bool,
) -> impl Fn(&Evidence<Frames>) -> bool + Copy + Send + Sync + 'static {
    move |seen| {
        seen.answer
            .is_some_and(|answer| is_predicted(seen.case, answer))
    }
}

fn fault(seen: &Evidence<Frames>) -> Option<Fault> {
    seen.kind.map(|misstep| misstep.fault)
}

/// The true callers up to the one that was due where a walk went wrong.
fn passed<'a>(seen: &Evidence<'a, Frames>) -> &'a [Caller] {
    let callers = &seen.case.truth.callers;
    &callers[..fault(seen).map_or(0, |fault| callers.len().min(fault.depth + 1))]
}

/// Whether the walk had to get out of a function that signs its return address.
fn met_signing(seen: &Evidence<Frames>) -> bool {
    const SIGNING: [[u8; 4]; 2] = [0xd503_233f_u32.to_le_bytes(), 0xd503_237f_u32.to_le_bytes()];
    let signs = |map: &Map, address: u64| {
        map.find(address).is_some_and(|(binary, at)| {
            let span = binary.function(at).0;
            binary
                .code(span.address)
                .chunks(4)
                .take(span.len as usize / 4)
                .any(|word| SIGNING.iter().any(|one| one == word))
        })
    };
    let met = |map: &Map| {
        (0..passed(seen).len()).any(|depth| signs(map, describe::blamed(seen.case, depth)))
    };
    seen.case.arch() == Arch::Aarch64 && Map::with(seen.case, met).unwrap_or(false)
}

fn is_corrupt(seen: &Evidence<Frames>) -> bool {
    seen.case.truth.corruption.is_some()
}
