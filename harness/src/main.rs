//! The `understudy` command.

fn main() -> std::process::ExitCode {
    understudy_sim::address_space::limit_malloc_arenas();
    understudy::internal::main()
}
