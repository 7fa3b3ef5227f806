//! The emulated Linux: threads, signals, timers and ordinary programs.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::ControlFlow::{self, Continue};
use std::path::{Path, PathBuf};

use understudy_model::cpu::Span;
use understudy_model::frames::Registers;
use understudy_sim::cpu::linux::{Ending, Executable, Finished, Launch, Observer, View};

use crate::compilers::{AARCH64, ARM, X86_64};
use crate::sandbox::Sandbox;

/// What a run shows of itself, without any judging.
#[derive(Default)]
struct Log {
    output: String,
    /// Of the address of every instruction, in order.
    path: DefaultHasher,
    ended_threads: usize,
    handlers: usize,
    returns: usize,
}

impl Observer for Log {
    fn step(&mut self, _: &mut View, instruction: Span) -> ControlFlow<Ending> {
        instruction.address.hash(&mut self.path);
        Continue(())
    }

    fn forget(&mut self, _: Span) {}

    fn print(&mut self, bytes: &[u8]) {
        self.output += &String::from_utf8_lossy(bytes);
    }

    fn end_thread(&mut self, _: u32) {
        self.ended_threads += 1;
    }

    fn enter_handler(&mut self, _: &Registers) {
        self.handlers += 1;
    }

    fn leave_handler(&mut self) {
        self.returns += 1;
    }
}

impl Sandbox {
    fn emulate(&self, compiler: &str, program: &str, arguments: &[&str]) -> (Finished, Log) {
        let sysroot = match compiler {
            AARCH64 => Some("/usr/aarch64-linux-gnu"),
            ARM => Some("/usr/arm-linux-gnueabihf"),
            _ => None,
        };
        let launch = Launch {
            program: self.path(program),
            arguments: Vec::from_iter(arguments.iter().map(|one| one.to_string())),
            environment: Vec::new(),
            sysroot: sysroot.map(PathBuf::from),
            folder: self.path("."),
            budget: 100_000_000,
        };
        let mut log = Log::default();
        let executable = Executable::load(&launch).unwrap();
        (executable.run(&launch, &mut log).unwrap(), log)
    }

    fn emulate_source(&self, compiler: &str, options: &str, source: &str) -> (Finished, Log) {
        let source = self.path(self.write("main.c", source));
        let command = format!("{compiler} -w {} {options}", source.display());
        self.emulate(compiler, &self.build("program", &command), &[])
    }
}

#[test]
fn threads_signals_timers_and_files_behave_as_on_linux_and_the_same_every_time() {
    const EXPECTED: &str = "0 1 2 3 4 5 done\n";
    for compiler in [X86_64, AARCH64, ARM] {
        let sandbox = Sandbox::new();
        let program = sandbox.build(
            "system",
            &format!("{compiler} -O1 -funwind-tables system.c"),
        );
        let (finished, log) = sandbox.emulate(compiler, &program, &[]);
        assert_eq!(
            (log.output.as_str(), finished.ending),
            (EXPECTED, Ending::Exited(0))
        );
        assert_eq!(
            finished.notes.len(),
            usize::from(compiler != AARCH64),
            "{:?}",
            finished.notes
        );
        assert_eq!(log.ended_threads, 8);
        assert!(log.returns > 100 && log.handlers > log.returns);
        assert!(!sandbox.path("moved").exists());
        let (_, again) = sandbox.emulate(compiler, &program, &[]);
        assert_eq!(log.path.finish(), again.path.finish());
        if compiler == X86_64 {
            let on_the_host = sandbox.tool(sandbox.path(&program).to_str().unwrap(), &[]);
            assert_eq!(on_the_host.stdout, EXPECTED);
        }
    }
}

#[test]
fn ordinary_programs_run_to_their_end() {
    let sandbox = Sandbox::new();
    sandbox.write("data", "some text\n".repeat(50));
    for (program, arguments, expected) in [
        ("/bin/ls", &["-l", "data"][..], " 500 "),
        (
            "/bin/bash",
            &["-c", "read word <<< hello; echo $word"],
            "hello\n",
        ),
        ("/bin/busybox", &["cp", "-pv", "data", "copy"], "copy"),
        ("/usr/bin/xz", &["-0", "-T2", "-v", "data"], "data"),
    ] {
        let (finished, log) = sandbox.emulate(X86_64, program, arguments);
        assert_eq!(
            finished.ending,
            Ending::Exited(0),
            "{program}: {}",
            log.output
        );
        assert!(log.output.contains(expected), "{program}: {}", log.output);
    }
    assert!(sandbox.path("data").exists() && !sandbox.path("copy").exists());
}

#[test]
fn a_test_binary_of_rust_runs_its_test_in_a_thread() {
    let sandbox = Sandbox::new();
    sandbox.write("one.rs", "#[test] #[should_panic] fn panics() { panic!() }");
    let rustc = Path::new(env!("CARGO")).with_file_name("rustc");
    sandbox
        .tool(rustc.to_str().unwrap(), &["--test", "one.rs"])
        .exits(0);
    let (finished, log) = sandbox.emulate(X86_64, "one", &["--test-threads=2"]);
    assert!(log.output.contains("ok. 1 passed"), "{}", log.output);
    assert_eq!(finished.ending, Ending::Exited(0));
}

#[test]
fn a_thumb_condition_ends_with_its_block_although_that_touches_a_new_page() {
    let source = r#"int store(int *place, int value);
        __asm__(".syntax unified; .thumb; .thumb_func; store: cmp r1, #0; it ne; strne r1, [r0];"
                "movs r0, #0; b 1f; 1: mov.w r0, #7; bx lr");
        int pages[8192];
        int main(void) { return store(pages + 4096, 1); }"#;
    let (finished, _) = Sandbox::new().emulate_source(ARM, "-static", source);
    assert_eq!(finished.ending, Ending::Exited(7));
}

#[test]
fn a_store_that_faults_on_its_second_page_has_no_effect() {
    let source = "#include <signal.h>
        #include <sys/mman.h>
        char *pages;
        void repair(int signal) { mprotect(pages + 4096, 4096, 3); }
        int main(void) {
            pages = mmap(0, 8192, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            signal(SIGSEGV, repair);
            mprotect(pages + 4096, 4096, 1);
            __asm__ volatile(\"addl $7, %0\" : \"+m\"(*(int *)(pages + 4094)));
            return pages[4094];
        }";
    let (finished, _) = Sandbox::new().emulate_source(X86_64, "-static", source);
    assert_eq!(finished.ending, Ending::Exited(7));
}

#[test]
fn aarch64_ignores_the_tag_of_a_pointer() {
    let source = "int x = 7; int main(void) { return *(volatile int *)((long)&x | 0x5aL << 56); }";
    let (finished, _) = Sandbox::new().emulate_source(AARCH64, "-static", source);
    assert_eq!(finished.ending, Ending::Exited(7));
}

#[test]
fn a_harmless_missing_call_fails_with_a_note() {
    let source =
        "int main(void) { return (syscall(999) + socket(2, 1, 0) + inotify_init()) != -3; }";
    let (finished, _) = Sandbox::new().emulate_source(X86_64, "-static", source);
    assert_eq!(finished.ending, Ending::Exited(0));
    assert_eq!(finished.notes.len(), 3);
    for (note, about) in finished
        .notes
        .iter()
        .zip(["999", "sockets", "`inotify_init`"])
    {
        assert!(note.contains(about), "{note}");
    }
}

#[test]
fn hidden_features_are_named_only_if_the_programs_own_code_asks() {
    let sandbox = Sandbox::new();
    for options in ["", "-static"] {
        for (compiler, body, expected) in [
            (X86_64, "", None),
            (X86_64, "void *frames[9]; backtrace(frames, 9);", None),
            (
                X86_64,
                r#"return __builtin_cpu_supports("avx2");"#,
                Some("AVX"),
            ),
            (
                AARCH64,
                "static int n; __sync_fetch_and_add(&n, getauxval(6));",
                None,
            ),
            (AARCH64, "return getauxval(16) >> 22 & 1;", Some("SVE")),
        ] {
            let source = format!("int main(void) {{ {body} }}");
            let (finished, _) = sandbox.emulate_source(compiler, options, &source);
            assert_eq!(finished.ending, Ending::Exited(0), "{body}");
            assert_eq!(
                finished.hidden_features.first().copied(),
                expected,
                "{body} {options}"
            );
        }
    }
}

#[test]
fn counters_follow_the_clock_and_the_kernels_own_code_and_alignment_are_there() {
    let ticks = |read: &str, per_second: &str| {
        format!(
            "unsigned long now(void) {{ unsigned long n; {read}; return n; }}
             int main(void) {{ unsigned long n = now(), hertz; {per_second}; sleep(7); return (now() - n) / hertz; }}"
        )
    };
    let kuser = "int main(void) { int n = 3; long long wide = 1, old = 1, new = 1LL << 40;
        ((int (*)(int, int, int *))0xffff0fc0)(3, 7, &n); ((void (*)(void))0xffff0fa0)();
        ((int (*)(void *, void *, void *))0xffff0f60)(&old, &new, &wide);
        return wide == new && ((void *(*)(void))0xffff0fe0)() == __builtin_thread_pointer() ? n : 0; }";
    let aligned = "_Alignas(1 << 21) char big[1] = {1}; char *volatile seen = big;
        int main(void) { return (long)seen % (1 << 21) ? 0 : 7; }";
    for (compiler, source) in [
        (
            X86_64,
            ticks("n = __builtin_ia32_rdtsc()", "hertz = 1000000000"),
        ),
        (
            AARCH64,
            ticks(
                r#"asm volatile("mrs %0, cntvct_el0" : "=r"(n))"#,
                r#"asm("mrs %0, cntfrq_el0" : "=r"(hertz))"#,
            ),
        ),
        (ARM, kuser.into()),
        (X86_64, aligned.into()),
    ] {
        let (finished, _) = Sandbox::new().emulate_source(compiler, "", &source);
        assert_eq!(finished.ending, Ending::Exited(7), "{source}");
    }
}
