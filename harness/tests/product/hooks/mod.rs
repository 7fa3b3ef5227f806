//! Hooks where they land and while threads run: `patch scan`, live tasks, trampolines, shims and `patch model`.

mod examples;
mod forms;
mod libraries;
mod live;
mod protocols;
mod shims;
