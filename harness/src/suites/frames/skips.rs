//! The reasons for which a run and a scan both skip an instruction.

pub const OUTERMOST: &str = "the outermost function of a stack has no caller";
pub const STUB: &str = "the linker's stubs have no unwind table";
pub const START_UP: &str = "the start-up files have no unwind table";
pub const ONLY_AT_CALLS: &str = ".ARM.exidx holds only at calls; compile with -g for .debug_frame";
pub const CANNOT_UNWIND: &str = ".ARM.exidx says that the code cannot be unwound";
