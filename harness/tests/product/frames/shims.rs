//! Unwinders that work in their own process.
