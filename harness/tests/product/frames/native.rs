//! `frames check --native`.
