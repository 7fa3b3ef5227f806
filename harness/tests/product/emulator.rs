//! unicorn and the landing-pad rules against qemu-user, which is stepped through its gdb stub.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::time::Duration;

use understudy::ByteOrder;
use understudy::patch::{Abi, Case, Patch, Patching};
use understudy_model::cpu::{Cpu, Register, Registers, Stop};
use understudy_model::patch::isa::aarch64;
use understudy_model::patch::{Scene, openmpi_twin, oracle, reference};
use understudy_sim::patch::Caller;

use crate::qemu;
use crate::sandbox::Sandbox;

const SIGTRAP: &str = "05";

struct Debugger {
    child: Child,
    stream: BufReader<UnixStream>,
    cpu: Cpu,
}

impl Drop for Debugger {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Debugger {
    fn start(scene: &Scene) -> Self {
        let sandbox = Sandbox::new();
        let socket = sandbox.path("gdb");
        let mut command = qemu::command(
            scene,
            &["-g", socket.to_str().unwrap()],
            &sandbox.path("program"),
        );
        let child = command.spawn().unwrap();
        let connect = |_| {
            UnixStream::connect(&socket)
                .inspect_err(|_| std::thread::sleep(Duration::from_millis(5)))
                .ok()
        };
        let stream = (0..6000)
            .find_map(connect)
            .unwrap_or_else(|| panic!("qemu did not start on {:x?}", scene.case));
        let mut debugger = Self {
            child,
            stream: BufReader::new(stream),
            cpu: scene.case.abi.cpu(),
        };
        // qemu serves single registers only to a debugger that has asked for their description.
        debugger.ask("qXfer:features:read:target.xml:0,10");
        debugger
    }

    fn ask(&mut self, packet: &str) -> String {
        let sum = packet.bytes().fold(0_u8, u8::wrapping_add);
        write!(self.stream.get_mut(), "+${packet}#{sum:02x}").unwrap();
        let mut reply = Vec::new();
        self.stream.skip_until(b'$').unwrap();
        self.stream.read_until(b'#', &mut reply).unwrap();
        reply.pop();
        String::from_utf8(reply).unwrap()
    }

    /// The integer registers with gdb's numbers for them. `None` is the program counter.
    fn numbers(&self) -> Vec<(Option<Register>, u32)> {
        let general = |numbers: Vec<u8>| {
            numbers
                .into_iter()
                .map(|number| Some(Register::General(number)))
        };
        let in_a_row = |numbers| general(numbers).chain([None]).zip(0..).collect();
        match self.cpu {
            Cpu::I386 => in_a_row((0..8).collect()),
            Cpu::X86_64 => in_a_row([0, 3, 1, 2, 6, 7, 5, 4].into_iter().chain(8..16).collect()),
            Cpu::Aarch64 => in_a_row((0..32).collect()),
            Cpu::Arm => in_a_row((0..15).collect()),
            // x0 is always zero.
            Cpu::Riscv64 => general((1..32).collect()).chain([None]).zip(1..).collect(),
            _ => general((0..32).collect())
                .zip(0..)
                .chain([
                    (None, 64),
                    (Some(Register::Link), 67),
                    (Some(Register::Count), 68),
                ])
                .collect(),
        }
    }

    /// Sets everything but the stack pointer, which must stay on qemu's own stack.
    fn set(&mut self, pc: u64, registers: &Registers) {
        let sp = Some(self.cpu.stack_pointer());
        for (register, number) in self
            .numbers()
            .into_iter()
            .filter(|(register, _)| *register != sp)
        {
            let bytes = &mut register
                .map_or(pc.into(), |register| registers[register])
                .to_le_bytes()[..self.cpu.word_size() as usize];
            if self.cpu.byte_order() == ByteOrder::Big {
                bytes.reverse();
            }
            assert_eq!(
                self.ask(&format!("P{number:x}={}", hex::encode(bytes))),
                "OK"
            );
        }
    }

    fn get(&mut self, wanted: Option<Register>) -> u64 {
        let (_, number) = self
            .numbers()
            .into_iter()
            .find(|(register, _)| *register == wanted)
            .unwrap();
        let bytes = hex::decode(self.ask(&format!("p{number:x}"))).unwrap();
        self.cpu.byte_order().number(&bytes)
    }

    /// Runs one instruction, and says whether it ran without a fault.
    fn step(&mut self) -> bool {
        &self.ask("s")[1..3] == SIGTRAP
    }
}

/// Runs a patch on both from the same registers, and requires the same path and the same result.
fn compare(caller: &mut Caller, scene: &Scene) -> usize {
    let (mut compared, sp) = (0, scene.case.abi.cpu().stack_pointer());
    let called = caller.call(scene, 0..1, 100, |run| {
        let Stop::Left(end) = run.stop else {
            panic!("{:?} in {:x?}", run.stop, scene.case)
        };
        let mut debugger = Debugger::start(scene);
        debugger.set(run.steps[0].span.address, run.before);
        let first_sp = debugger.get(Some(sp));
        for step in run.steps {
            assert_eq!(debugger.get(None), step.span.address, "{:x?}", scene.case);
            assert!(debugger.step(), "{:x?}", scene.case);
        }
        for (register, _) in debugger.numbers() {
            let emulated = match register {
                None => scene.case.abi.cpu().code_address(end),
                Some(register) if register == sp => {
                    first_sp.wrapping_add(run.after[sp].wrapping_sub(run.before[sp]) as u64)
                }
                Some(register) => run.after[register] as u64,
            };
            assert_eq!(
                emulated,
                debugger.get(register),
                "{register:?} in {:x?}",
                scene.case
            );
        }
        compared += 1;
        true
    });
    called.unwrap();
    compared
}

#[test]
fn both_run_the_same_patches_alike_on_every_cpu() {
    let mut caller = Caller::default();
    let cases: Vec<Case> = understudy::internal::cases::<Patching>(3, Some(8000)).collect();
    for abi in Abi::ALL {
        let mut compared = 0;
        // Under BTI, qemu stops where unicorn goes on; the next test is about that.
        let sample = cases.iter().filter(|case| {
            case.abi == *abi && !case.context.bti && case.context.allocations.is_none()
        });
        let sample = sample.filter(|case| case.context.site_code.is_empty());
        for case in sample
            .filter(|case| qemu::fits(&Scene::new(case, &Patch::default())))
            .step_by(7)
            .take(14)
        {
            let twin = (*abi != Abi::Riscv64)
                .then(|| openmpi_twin::patch(case))
                .flatten();
            for patch in [reference(case), twin].into_iter().flatten() {
                compared += compare(&mut caller, &Scene::new(case, &patch));
            }
        }
        assert!(compared >= 12, "{abi}: {compared}");
    }
}

#[test]
fn both_run_the_power10_instructions_that_unicorn_lacks_alike() {
    let case = Case::new(Abi::Ppc64ElfV2, 0x1000_0000, 0x0fe0_1234);
    // pla r12, hook; pld r11, the literal; mtctr r12; bctr; the literal
    let patch = Patch::new(
        case.site,
        ByteOrder::Little.words(&[
            0x0613_ffe0,
            0x3980_1234,
            0x0410_0000,
            0xe560_0010,
            0x7d89_03a6,
            0x4e80_0420,
            7,
            9,
        ]),
    );
    assert_eq!(
        compare(&mut Caller::default(), &Scene::new(&case, &patch)),
        1
    );
}

#[test]
fn the_oracle_refuses_exactly_the_branches_that_fault_under_bti() {
    let (bti_j, plain_bti, nop) = (0xd503_249f, 0xd503_241f, 0xd503_201f);
    let (br, blr, ret) = (0xd61f_0000, 0xd63f_0000, 0xd65f_0000);
    let mut caller = Caller::default();
    let mut refusals = 0;
    for pad in aarch64::FUNCTION_PADS
        .into_iter()
        .chain([bti_j, plain_bti, nop])
    {
        for (branch, register) in [
            (br, 15),
            (br, 16),
            (br, 17),
            (blr, 15),
            (blr, 16),
            (ret, 15),
        ] {
            let mut case = Case::new(Abi::Aarch64, 0x40_0000, 0x5000_0000);
            (case.context.bti, case.context.hook_prologue) = (true, pad.to_le_bytes().into());
            let mut code = aarch64::jump_through(register, case.hook);
            code[4] = branch | register << 5;
            let patch = Patch::new(case.site, ByteOrder::Little.words(&code));
            let scene = Scene::new(&case, &patch);
            let mut refused = false;
            let observe = |run: &oracle::Execution| {
                refused = oracle::judge(&scene, run)
                    .iter()
                    .any(|breach| breach.violation.rule.name == "landing-pad-hook");
                true
            };
            caller.call(&scene, 0..1, 100, observe).unwrap();

            let mut debugger = Debugger::start(&scene);
            assert!(code.iter().all(|_| debugger.step()));
            assert_eq!(
                refused,
                !debugger.step(),
                "{branch:#x} through x{register} to {pad:#x}"
            );
            refusals += usize::from(refused);
        }
    }
    assert_eq!(refusals, 15);
}
