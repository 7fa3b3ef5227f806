//! The emulated Linux: threads, signals, timers and ordinary programs.
