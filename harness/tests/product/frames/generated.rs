//! The model's programs against the emulator: the same instructions must lead to the same sample.

use std::ops::ControlFlow::{self, Break, Continue};

use understudy::frames::{Frames, Layout, Program, Registers, Sample, Stack};
use understudy::internal::cases;
use understudy_model::frames::row::Recovered;
use understudy_model::frames::shadow::Call;
use understudy_sim::cpu::linux::{Ending, Executable, Launch};
use understudy_sim::frames::{Exit, Interest, Moment, Process, Site, Witness, trace};

use crate::sandbox::Sandbox;

type Outline = (u64, Option<u64>, Vec<(u64, u64, Option<Layout>)>);

/// What does not depend on where the stack is, or on the keys that sign.
fn outline(sample: &Sample) -> Outline {
    let (registers, callers) = (&sample.registers, sample.truth.callers.iter());
    let callers = callers.map(|caller| (caller.pc, caller.sp - registers.sp(), caller.record));
    (
        registers.pc,
        registers.lr().map(|link| sample.arch().code_address(link)),
        callers.collect(),
    )
}

struct Seeker<'a> {
    wanted: &'a Sample,
    starts: Vec<u64>,
    steps: u64,
}

impl Witness for Seeker<'_> {
    fn meet(
        &mut self,
        site: &Site,
        _: Option<usize>,
        _: &impl Process,
    ) -> ControlFlow<(), Interest> {
        Continue(Interest {
            is_watched: true,
            needs_scratch: false,
            starts_function: self.starts.contains(&site.span.address),
            function: 0,
        })
    }

    fn see(
        &mut self,
        Moment {
            registers,
            space,
            shadow,
            ..
        }: &Moment<impl Process>,
    ) -> ControlFlow<(), u32> {
        self.steps += 1;
        let used = understudy_model::cpu::Span::new(
            registers.sp(),
            space.mapping(registers.sp()).unwrap().end() - registers.sp(),
        );
        let stack = Stack::new(used.address, space.bytes(used).unwrap());
        let real = Sample::new(
            (*registers).clone(),
            stack,
            self.wanted.modules.clone(),
            shadow.calls(),
            true,
        );
        if outline(&real) == outline(self.wanted) {
            Break(())
        } else {
            Continue(0)
        }
    }

    fn leave(&mut self, _: Option<&Call>, _: Exit, _: &Registers, _: &impl Process) {}

    fn claimed_caller(&self, _: &Moment<impl Process>) -> Option<Recovered> {
        None
    }

    fn is_code(&mut self, _: u64, _: &impl Process) -> bool {
        false
    }

    fn print(&mut self, _: &[u8]) {}
}

#[test]
fn stacks_get_deep_and_every_caller_is_known() {
    let depths =
        cases::<Frames>(1, None).map(|sample| (sample.truth.goes_on, sample.truth.callers.len()));
    assert!(
        depths
            .max()
            .is_some_and(|(goes_on, depth)| !goes_on && depth > 100)
    );
}

#[test]
fn the_emulator_reaches_each_sample_and_finds_its_tables_right() {
    use object::{Object, ObjectSymbol};
    let (sandbox, mut layouts) = (Sandbox::new(), Vec::new());
    for wanted in cases::<Frames>(2, Some(800)).filter(|sample| sample.truth.corruption.is_none()) {
        let image = &wanted.modules[0].image;
        let program = sandbox.path(sandbox.write("program", image));
        let launch = Launch {
            program,
            arguments: vec![],
            environment: vec![],
            sysroot: None,
            folder: "/".into(),
            budget: 5000,
        };
        let starts = object::File::parse(&**image)
            .unwrap()
            .symbols()
            .map(|symbol| wanted.arch().code_address(symbol.address()))
            .collect();
        let mut seeker = Seeker {
            wanted: &wanted,
            starts,
            steps: 0,
        };
        let ending = trace(Executable::load(&launch).unwrap(), &launch, &mut seeker)
            .unwrap()
            .finished
            .ending;
        assert_eq!(ending, Ending::Stopped, "{:#x?}", outline(&wanted));
        let report = Program::new(&launch.program)
            .budget(seeker.steps)
            .run()
            .unwrap();
        assert!(
            report.runs[0].findings.is_empty() && report.runs[0].cases == seeker.steps,
            "{report}"
        );
        layouts.extend(
            wanted
                .truth
                .callers
                .iter()
                .filter_map(|caller| caller.record),
        );
    }
    assert!(Layout::ALL.iter().all(|layout| layouts.contains(layout)));
}
