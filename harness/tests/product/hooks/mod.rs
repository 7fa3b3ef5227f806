//! Hooks where they land and while threads run: `patch scan`, live tasks, trampolines and `patch model`.

mod libraries;
mod live;
mod protocols;
