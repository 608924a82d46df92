//! Annotated source and instructions.
