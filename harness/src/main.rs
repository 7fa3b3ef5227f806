//! The `understudy` command.

fn main() -> std::process::ExitCode {
    understudy::internal::main()
}
