//! Chooses a program, an instruction in it, and what is done to its stack.

use understudy_model::frames::program::{Action, Damage, Program, Run, Shape, Target};
use understudy_model::frames::{Corruption, Layout, Sample};

use super::image;
use crate::engine::Choices;

/// The most functions above the sampled one.
const CALLERS_MAX: usize = 5;

const LAYOUTS: [Layout; 7] = [
    Layout::Aarch64,
    Layout::X86_64,
    Layout::ArmGcc,
    Layout::ArmClang,
    Layout::Apcs,
    Layout::ThumbClang,
    Layout::ThumbGcc,
];
const CORRUPTIONS: [Corruption; 4] = [
    Corruption::Cycle,
    Corruption::Unmapped,
    Corruption::Misaligned,
    Corruption::MappingEnd,
];
const ACTIONS: [Action; 5] = [
    Action::Call,
    Action::Leaf,
    Action::TailCall,
    Action::Recursion,
    Action::NoReturn,
];
const CALLERS_ACTIONS: [Action; 3] = [Action::Call, Action::NoReturn, Action::TailCall];

pub struct Recipe {
    pub program: Program,
    /// A position in the last function.
    instruction: usize,
    damage: Option<Damage>,
}

pub fn draw(choices: &mut Choices) -> Recipe {
    let is_sound = choices.each(2) == 0;
    let kind = CORRUPTIONS[choices.each_if(!is_sound, 4) as usize];
    let damage = Damage {
        kind,
        link: choices.each_if(!is_sound, 3) as usize,
    };

    let layout = choices.each_of(&LAYOUTS);
    let (is_special, stack_is_low) = (layout != Layout::X86_64, choices.each_if(is_sound, 2) == 1);
    let special = choices.each_if(is_special, 2) == 1 && is_special;
    let signs = special && layout == Layout::Aarch64;
    let target = Target {
        layout,
        signs,
        compat: special && !signs,
        stack_is_low,
        code_is_high: choices.sometimes(2) == 1,
    };

    let more_callers = choices.sometimes(CALLERS_MAX as u64 - 1) as usize;
    let mut shapes = Vec::from_iter((0..CALLERS_MAX).map(|index| {
        let action = CALLERS_ACTIONS[choices.sometimes(3) as usize];
        shape(choices, action, [index == 0 && is_sound, false])
    }));
    shapes.truncate(2 + more_callers);
    shapes.reverse();
    let action = ACTIONS[choices.each(if is_sound { 5 } else { 2 }) as usize];
    let sampled = shape(choices, action, [is_sound; 2]);
    shapes.push(sampled);
    // Now and then past the limits that walkers have. A sample must still know every caller.
    let deeper = choices.sometimes(1000).saturating_sub(885);
    let program = Program {
        target,
        shapes,
        recursions: (1 + deeper + choices.sometimes(4)) as u8,
    };
    let instruction = choices.each(Program::len_of(target, sampled) as u16) as usize;
    Recipe {
        program,
        instruction,
        damage: (!is_sound).then_some(damage),
    }
}

/// `enumerated` says whether exhaustive search varies the record, and the rest of the frame.
fn shape(choices: &mut Choices, action: Action, [record, rest]: [bool; 2]) -> Shape {
    Shape {
        action,
        has_record: choices.each_if(record, 2) == 0,
        saves: choices.each_if(rest, 2) == 1,
        locals: (choices.each_if(rest, 2) * (1 + choices.sometimes(12))) as u8,
        allocates: choices.sometimes(2) == 1,
        is_variadic: choices.sometimes(2) == 1,
    }
}

impl Recipe {
    pub fn sample(&self) -> Sample {
        let image = self.program.compile();
        let mut run = Run::new(&image);
        run.advance_to(self.program.shapes.len(), self.instruction);
        run.sample(image::module(&image), self.damage)
    }
}
