//! The `understudy` command.

use understudy::internal::ExitingAllocator;

#[global_allocator]
static ALLOCATOR: ExitingAllocator = ExitingAllocator;

fn main() -> std::process::ExitCode {
    understudy_sim::address_space::limit_malloc_arenas();
    understudy::internal::main()
}
