//! Signal frames, and the bottom of each stack.
