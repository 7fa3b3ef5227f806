//! From shapes to instructions, and from those to the unwind rules that describe them.

use std::collections::BTreeMap;

use super::encode::encode;
use super::{Action, Program, Shape, Target};
use crate::frames::{Arch, Layout, Phase, slot};

/// In a list of registers on ARM.
pub(super) const PC: usize = slot::COUNT;
/// The register that counts recursions: `x0`, `r0` or `rax`.
pub(super) const COUNTER: usize = slot::SCRATCH;
/// `r3` and `r12`.
const TEMPORARY: usize = slot::SCRATCH + 3;
const ARM_IP: usize = slot::SCRATCH + 4;
const SP: usize = slot::SP;

/// One instruction of any CPU. Registers are slots, and lists go from the lowest address up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Op {
    Push(Vec<usize>),
    Pop(Vec<usize>),
    Add {
        to: usize,
        from: usize,
        offset: i64,
    },
    Set(usize, u8),
    /// Functions are named by position.
    Call(usize),
    Jump(usize),
    Return,
    CountDown,
    /// Skips the call after it once the counter is negative.
    SkipIfDone,
    Sign,
    Authenticate,
}

/// The unwind rules before an instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// The caller's sp, as a slot and an offset.
    pub cfa: (usize, i64),
    /// How far from there each saved register is.
    pub saved: BTreeMap<usize, i64>,
    /// Whether the return address is signed.
    pub is_signed: bool,
}

/// An instruction in its place.
#[derive(Clone, Debug)]
pub struct Instruction {
    /// Its address.
    pub address: u64,
    /// Its bytes.
    pub code: Vec<u8>,
    /// The rules before it runs.
    pub frame: Frame,
    pub(super) op: Op,
    pub(super) phase: Phase,
}

/// A compiled function.
#[derive(Clone, Debug)]
pub struct Routine {
    /// Its symbol.
    pub name: String,
    /// Never empty.
    pub instructions: Vec<Instruction>,
}

/// A compiled program.
#[derive(Clone, Debug)]
pub struct Image {
    /// How it is built and run.
    pub target: Target,
    /// `_start` comes first, and each follows the last without a gap.
    pub routines: Vec<Routine>,
    pub(super) recursions: u8,
}

impl Program {
    /// How many instructions a function of this shape has.
    pub fn len_of(target: Target, shape: Shape) -> usize {
        function(target, shape, 0).len()
    }

    /// Lays the functions out.
    pub fn compile(&self) -> Image {
        let start = [Op::Set(COUNTER, self.recursions), Op::Call(1)]
            .map(|op| (op, Phase::Body))
            .to_vec();
        let shapes = self.shapes.iter().chain([&Shape::EMPTY]).zip(1..);
        let bodies = Vec::from_iter(
            [start]
                .into_iter()
                .chain(shapes.map(|(shape, own)| function(self.target, *shape, own))),
        );
        let layout = self.target.layout;
        let mut entries = vec![self.target.entry()];
        for body in &bodies {
            let len: usize = body
                .iter()
                .map(|(op, _)| encode(layout, op, 0, |_| 0).len())
                .sum();
            entries.push(entries[entries.len() - 1] + len as u64);
        }
        let routines = bodies.into_iter().enumerate().map(|(index, body)| {
            let (mut address, mut tracker) = (entries[index], Tracker::new(layout));
            let instructions = body.into_iter().map(|(op, phase)| {
                let code = encode(layout, &op, address, |callee| entries[callee]);
                let instruction = Instruction {
                    address,
                    code,
                    frame: tracker.frame.clone(),
                    op,
                    phase,
                };
                address += instruction.code.len() as u64;
                tracker.follow(&instruction.op);
                instruction
            });
            let name = if index == 0 {
                "_start".to_owned()
            } else {
                format!("f{index}")
            };
            Routine {
                name,
                instructions: instructions.collect(),
            }
        });
        Image {
            target: self.target,
            routines: routines.collect(),
            recursions: self.recursions,
        }
    }
}

/// The function at position `own`.
fn function(target: Target, shape: Shape, own: usize) -> Vec<(Op, Phase)> {
    let (prologue, mut epilogue, used) = frame(target, shape);
    let mut body = Vec::from_iter(
        used.into_iter()
            .map(|slot| Op::Set(slot, (16 * own + slot + 1) as u8)),
    );
    body.extend((shape.has_record && shape.allocates).then_some(Op::Add {
        to: SP,
        from: SP,
        offset: -32,
    }));
    match shape.action {
        Action::Leaf | Action::TailCall => {}
        Action::Call | Action::NoReturn => body.push(Op::Call(own + 1)),
        Action::Recursion => body.extend([
            Op::CountDown,
            Op::SkipIfDone,
            Op::Call(own),
            Op::Call(own + 1),
        ]),
    }
    body.extend((shape.action != Action::NoReturn).then_some(Op::Set(TEMPORARY, 1)));
    match (shape.action, epilogue.last_mut()) {
        (Action::NoReturn, _) => epilogue.clear(),
        (Action::TailCall, _) => epilogue.push(Op::Jump(own + 1)),
        (_, Some(Op::Pop(list)))
            if target.layout.arch() == Arch::Arm && list.ends_with(&[slot::LINK]) =>
        {
            list.pop();
            list.push(PC);
        }
        _ => epilogue.push(Op::Return),
    }
    let parts = [
        (prologue, Phase::Prologue),
        (body, Phase::Body),
        (epilogue, Phase::Epilogue),
    ];
    parts
        .into_iter()
        .flat_map(|(ops, phase)| ops.into_iter().map(move |op| (op, phase)))
        .collect()
}

/// A prologue, its epilogue up to the return, and the callee-saved registers that the body may use.
fn frame(target: Target, shape: Shape) -> (Vec<Op>, Vec<Op>, Vec<usize>) {
    let Target { layout, signs, .. } = target;
    let (arch, fp, calls) = (
        layout.arch(),
        layout.frame_pointer(),
        !matches!(shape.action, Action::Leaf | Action::TailCall),
    );
    let word = arch.word_size() as i64;
    let used = if shape.saves {
        vec![1, if shape.has_record { 2 } else { fp }]
    } else {
        Vec::new()
    };
    let record = Vec::from_iter(shape.has_record.then_some(fp));
    let is_gcc = matches!(layout, Layout::ArmGcc | Layout::ThumbGcc);
    let link = Vec::from_iter((calls || (shape.has_record && !is_gcc)).then_some(slot::LINK));
    let is_apcs = layout == Layout::Apcs && shape.has_record;
    let groups: Vec<Vec<usize>> = match arch {
        Arch::X86_64 => record.iter().chain(&used).map(|slot| vec![*slot]).collect(),
        Arch::Aarch64 => vec![[&record[..], &link].concat(), used.clone()],
        Arch::Arm if is_apcs => vec![[&used[..], &[fp, ARM_IP, slot::LINK, PC]].concat()],
        Arch::Arm => vec![[&used[..], &record, &link].concat()],
    };
    let groups = Vec::from_iter(groups.into_iter().filter(|group| !group.is_empty()));
    let spilled = if shape.is_variadic && arch == Arch::Arm && !is_apcs {
        16
    } else {
        0
    };
    let (locals, signs) = (16 * i64::from(shape.locals), signs && !link.is_empty());
    let add = |to, from, offset| Op::Add { to, from, offset };
    let grow = |len: i64| (len != 0).then(|| add(SP, SP, -len));

    let mut prologue = Vec::from_iter(signs.then_some(Op::Sign));
    prologue.extend((spilled > 0).then(|| Op::Push(Vec::from_iter(COUNTER..COUNTER + 4))));
    prologue.extend(is_apcs.then(|| add(ARM_IP, SP, 0)));
    // How far the frame pointer is above the last register that has been pushed.
    let mut above = 0;
    for (index, group) in groups.iter().enumerate() {
        prologue.push(Op::Push(group.clone()));
        if index > 0 {
            above += pushed_len(arch, group);
        } else if shape.has_record && layout != Layout::ThumbGcc {
            let last = word * (group.len() as i64 - 1);
            above = match layout {
                Layout::ArmGcc | Layout::Apcs => last,
                Layout::ArmClang | Layout::ThumbClang => last - word,
                _ => 0,
            };
            prologue.push(if is_apcs {
                add(fp, ARM_IP, -word)
            } else {
                add(fp, SP, above)
            });
        }
    }
    prologue.extend(grow(locals));
    if shape.has_record && layout == Layout::ThumbGcc {
        prologue.push(add(fp, SP, 0));
        above = -locals;
    }

    let mut epilogue = match (shape.has_record && shape.allocates, layout.is_thumb()) {
        (true, true) => vec![add(TEMPORARY, fp, -above), add(SP, TEMPORARY, 0)],
        (true, false) => vec![add(SP, fp, -above)],
        (false, _) => Vec::from_iter(grow(-locals)),
    };
    if is_apcs {
        epilogue.push(Op::Pop([&used[..], &[fp, SP, slot::LINK]].concat()));
    } else {
        epilogue.extend(groups.into_iter().rev().map(Op::Pop));
    }
    epilogue.extend(grow(-spilled));
    epilogue.extend(signs.then_some(Op::Authenticate));
    (prologue, epilogue, used)
}

/// AArch64 keeps sp a multiple of 16.
pub(super) fn pushed_len(arch: Arch, list: &[usize]) -> i64 {
    if arch == Arch::Aarch64 {
        16
    } else {
        arch.word_size() as i64 * list.len() as i64
    }
}

/// Follows a function's instructions in order, as the author of its CFI would.
struct Tracker {
    layout: Layout,
    frame: Frame,
    /// How far the CFA is above each register that points into the frame.
    distances: BTreeMap<usize, i64>,
}

impl Tracker {
    fn new(layout: Layout) -> Self {
        let pushed = layout.arch().call_len() as i64;
        let saved = BTreeMap::from_iter((pushed > 0).then_some((slot::LINK, -pushed)));
        Self {
            layout,
            frame: Frame {
                cfa: (SP, pushed),
                saved,
                is_signed: false,
            },
            distances: [(SP, pushed)].into(),
        }
    }

    fn follow(&mut self, op: &Op) {
        let (arch, sp) = (self.layout.arch(), self.distances[&SP]);
        match op {
            Op::Push(list) => {
                let sp = sp + pushed_len(arch, list);
                let places = list
                    .iter()
                    .copied()
                    .zip((-sp..).step_by(arch.word_size() as usize));
                self.frame
                    .saved
                    .extend(places.filter(|(slot, _)| *slot < slot::SCRATCH));
                self.distances.insert(SP, sp);
            }
            Op::Pop(list) => {
                self.frame.saved.retain(|slot, _| !list.contains(slot));
                self.distances.retain(|slot, _| !list.contains(slot));
                self.distances.insert(
                    SP,
                    if list.contains(&SP) {
                        0
                    } else {
                        sp - pushed_len(arch, list)
                    },
                );
            }
            Op::Add { to, from, offset } => {
                self.distances.insert(*to, self.distances[from] - offset);
            }
            Op::Sign | Op::Authenticate => self.frame.is_signed = *op == Op::Sign,
            _ => {}
        }
        let base = Some(self.layout.frame_pointer())
            .filter(|fp| self.distances.contains_key(fp))
            .unwrap_or(SP);
        self.frame.cfa = (base, self.distances[&base]);
    }
}
